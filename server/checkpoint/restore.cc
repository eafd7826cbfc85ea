#include "server/checkpoint/restore.h"

#include <algorithm>

#include "base/status.h"
#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/disk_thread.h"
#include "server/checkpoint/table_reader.h"

namespace rowfleet {
namespace {

// A checkpoint that is being read. Its DiskThread owns it.
struct OpenCheckpoint {
  absl::Status Open(const CheckpointStore& store, const v1::Change::Restore& restore,
                    const Watch& progress) {
    RF_ASSIGN_OR_RETURN(saved, store.Find(restore.checkpoint(), progress));
    if (saved.xxh3 != restore.manifest_xxh3()) {
      return FailedPrecondition(
          "its ", Quote(saved.folder),
          " is not the controller's; --checkpoint-dir must be storage that all servers share");
    }
    RF_ASSIGN_OR_RETURN(policies, saved.ReadPolicies(progress));
    return absl::OkStatus();
  }

  SavedCheckpoint saved;
  std::vector<Policy> policies;
  absl::StatusOr<TableReader> table;
  std::vector<std::byte> rows;
};

// The rows go through a buffer, as the table's memory may be gone before a stalled read returns.
absl::Status ReadSavedRows(DiskThread& disk, OpenCheckpoint* open, const std::string& state,
                           std::span<const int64_t> ids, const MutableTensorView& out) {
  open->rows.resize(out.size() * SizeOf(out.dtype()));
  RF_RETURN_IF_ERROR(
      disk.Run([open, state, ids = std::vector(ids.begin(), ids.end()), dtype = out.dtype(),
                shape = Shape(out.shape().begin(), out.shape().end())](const Watch& /*progress*/) {
        return open->table->Read(state, ids, {open->rows.data(), dtype, shape});
      }));
  std::ranges::copy(open->rows, out.data());
  return absl::OkStatus();
}

// A table that stays must keep its policy.
absl::Status CheckMayReplace(const Policy& policy, const v1::Manifest& manifest,
                             const Shard& shard) {
  for (const Shard::TablePtr& table : shard.Tables()) {
    const auto replaces = [&](const auto& saved) {
      return saved.spec().name() == table->spec.name;
    };
    if (table->spec.policy == policy.name() &&
        table->policy.fingerprint() != policy.fingerprint() &&
        std::none_of(manifest.tables().begin(), manifest.tables().end(), replaces)) {
      return AlreadyExists("the fleet has a different policy ", Quote(policy.name()),
                           ", and the table ", Quote(table->spec.name), " uses it");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Shard::TablePtr> RestoreTable(DiskThread& disk, OpenCheckpoint* open, int index,
                                             TableId id, const Shard& shard,
                                             const TableBuilder& builder) {
  const int partitions = builder.server.options.fleet.partitions();
  const std::vector<Policy>& policies = open->policies;
  RF_RETURN_IF_ERROR(disk.Run([open, index](const Watch& progress) {
    open->table = TableReader::Open(open->saved, index, open->policies, progress);
    return open->table.status();
  }));
  TableSpec spec = open->table->spec();
  if (std::ssize(spec.weights) != partitions) spec.weights.clear();
  const auto book = std::ranges::find(policies, spec.policy, &Policy::name);
  RF_ASSIGN_OR_RETURN(const Policy policy, book != policies.end() ? *book : shard.PolicyFor(spec));
  if (policy.partitions() != partitions) {
    return FailedPrecondition("its policy ", Quote(spec.policy), " has ", policy.partitions(),
                              " partitions, and the fleet has ", partitions,
                              "; only range and interleaved tables can be cut anew");
  }
  return builder.CreateFrom(id, spec, policy, std::bind_front(ReadSavedRows, std::ref(disk), open));
}

}  // namespace

absl::StatusOr<Mutation> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                        const TableBuilder& builder) {
  const ServerOptions& options = builder.server.options;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options.checkpoint_dir));
  DiskThread disk(options.checkpoint_dir, options.checkpoint_timeout,
                  [&] { return builder.CheckRunning(); });
  auto* const open = disk.Make<OpenCheckpoint>();
  RF_RETURN_IF_ERROR(disk.Run(std::bind_front(&OpenCheckpoint::Open, open, store, restore)));
  const SavedCheckpoint& saved = open->saved;
  PutAll all;
  for (const Policy& policy : open->policies) {
    if (policy.partitions() != options.fleet.partitions()) continue;
    RF_RETURN_IF_ERROR(CheckMayReplace(policy, saved.manifest, shard));
    all.policies.push_back({policy});
  }
  const int count = saved.manifest.tables_size();
  for (int index = 0; index < count; ++index) {
    const TableId id{restore.last_table_id() - count + 1 + index};
    RF_ASSIGN_OR_RETURN(all.tables.emplace_back().table,
                        Annotate(RestoreTable(disk, open, index, id, shard, builder), "table ",
                                 Quote(saved.manifest.tables(index).spec().name())));
  }
  return all;
}

}  // namespace rowfleet
