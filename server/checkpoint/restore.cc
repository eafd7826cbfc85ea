#include "server/checkpoint/restore.h"

#include <algorithm>

#include "base/status.h"
#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/table_reader.h"

namespace rowfleet {
namespace {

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

absl::StatusOr<Shard::TablePtr> RestoreTable(TableReader& saved, TableId id,
                                             const std::vector<Policy>& policies,
                                             const Shard& shard, const TableBuilder& builder) {
  const int partitions = builder.server.options.fleet.partitions();
  TableSpec spec = saved.spec();
  if (std::ssize(spec.weights) != partitions) spec.weights.clear();
  const auto book = std::ranges::find(policies, spec.policy, &Policy::name);
  RF_ASSIGN_OR_RETURN(const Policy policy, book != policies.end() ? *book : shard.PolicyFor(spec));
  if (policy.partitions() != partitions) {
    return FailedPrecondition("its policy ", Quote(spec.policy), " has ", policy.partitions(),
                              " partitions, and the fleet has ", partitions,
                              "; only range and interleaved tables can be cut anew");
  }
  return builder.CreateFrom(id, spec, policy, std::bind_front(&TableReader::Read, &saved));
}

}  // namespace

absl::StatusOr<Mutation> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                        const TableBuilder& builder) {
  const ServerOptions& options = builder.server.options;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options.checkpoint_dir));
  RF_ASSIGN_OR_RETURN(const SavedCheckpoint saved, store.Find(restore.checkpoint()));
  if (saved.xxh3 != restore.manifest_xxh3()) {
    return FailedPrecondition(
        "its ", Quote(saved.folder),
        " is not the controller's; --checkpoint-dir must be storage that all servers share");
  }
  const Watch watch = [&] { return builder.CheckRunning(); };
  RF_ASSIGN_OR_RETURN(const std::vector<Policy> policies, saved.ReadPolicies(watch));
  PutAll all;
  for (const Policy& policy : policies) {
    if (policy.partitions() != options.fleet.partitions()) continue;
    RF_RETURN_IF_ERROR(CheckMayReplace(policy, saved.manifest, shard));
    all.policies.push_back({policy});
  }
  const int count = saved.manifest.tables_size();
  for (int index = 0; index < count; ++index) {
    RF_ASSIGN_OR_RETURN(TableReader table, TableReader::Open(saved, index, policies, watch));
    const TableId id{restore.last_table_id() - count + 1 + index};
    RF_ASSIGN_OR_RETURN(all.tables.emplace_back().table,
                        Annotate(RestoreTable(table, id, policies, shard, builder), "table ",
                                 Quote(table.spec().name)));
  }
  return all;
}

}  // namespace rowfleet
