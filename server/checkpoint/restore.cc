#include "server/checkpoint/restore.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/disk_thread.h"
#include "server/checkpoint/keyed_table_reader.h"
#include "server/checkpoint/renumbering.h"
#include "server/storage/keyed_row_store.h"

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
    rested_ms = std::max(restore.unix_ms(), saved_ms()) - saved_ms();
    return absl::OkStatus();
  }

  int64_t saved_ms() const { return std::max<int64_t>(saved.manifest.saved_unix_ms(), 0); }

  SavedCheckpoint saved;
  std::vector<Policy> policies;
  std::vector<Policy> new_policies;  // The same, but for those that the fleet's graph replaces.
  int64_t rested_ms = 0;             // From the save to the restore. Every copy gets the same.
  std::optional<Renumberer> renumberer;
  const std::vector<int64_t>* saved_ids = nullptr;  // Those of `table`, if it is renumbered.
  absl::StatusOr<TableReader> table;
  std::vector<std::byte> rows;
  absl::StatusOr<KeyedTableReader> keyed;  // For one saved partition of `table`.
};

// The rows go through a buffer, as the table's memory may be gone before a stalled read returns.
absl::Status ReadSavedRows(DiskThread& disk, OpenCheckpoint* open, const std::string& state,
                           std::span<const int64_t> ids, const MutableTensorView& out) {
  open->rows.resize(out.size() * SizeOf(out.dtype()));
  std::vector<int64_t> saved_ids(ids.begin(), ids.end());
  if (open->saved_ids != nullptr) {
    for (int64_t& id : saved_ids) id = (*open->saved_ids)[id];
  }
  RF_RETURN_IF_ERROR(
      disk.Run([open, state, ids = std::move(saved_ids), dtype = out.dtype(),
                shape = Shape(out.shape().begin(), out.shape().end())](const Watch& /*progress*/) {
        return open->table->Read(state, ids, {open->rows.data(), dtype, shape});
      }));
  std::ranges::copy(open->rows, out.data());
  return absl::OkStatus();
}

absl::Status AppendSavedKeys(const KeyedTableReader::Piece& piece, int64_t rested_ms,
                             KeyedRowStore& store) {
  if (piece.records.empty()) return absl::OkStatus();
  // The index has room for one slot to a key.
  std::vector<int64_t> keys = piece.Keys();
  std::ranges::sort(keys);
  std::vector<std::byte> found(keys.size());
  RF_RETURN_IF_ERROR(store.Contains(keys, found.data()));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (found[i] != std::byte{0} || (i > 0 && keys[i] == keys[i - 1]))
      return FailedPrecondition("the checkpoint has the key ", keys[i], " twice");
  }
  std::vector<const std::byte*> rows;
  rows.reserve(piece.rows.size());
  for (const std::vector<std::byte>& array : piece.rows) rows.push_back(array.data());
  return store.Append(piece.records, rows, rested_ms);
}

// Adds to `table` those keys of one saved partition that belong to `partition` now.
absl::Status RestoreKeys(DiskThread& disk, OpenCheckpoint* open, int saved_partition,
                         const ShardTable& table, int partition) {
  KeyedRowStore& store = *table.store->keyed();
  RF_RETURN_IF_ERROR(
      disk.Run([open, saved_partition, arrays = store.arrays()](const Watch& /*progress*/) {
        open->keyed = KeyedTableReader::Open(*open->table, saved_partition, arrays);
        return open->keyed.status();
      }));
  const auto read_piece = [open, policy = table.policy, partition](const Watch& /*progress*/) {
    return open->keyed->ReadPiece(
        [&](int64_t key) { return policy.Locate(key).partition == partition; });
  };
  while (!open->keyed->at_end()) {
    RF_RETURN_IF_ERROR(disk.Check());
    RF_ASSIGN_OR_RETURN(const KeyedTableReader::Piece piece, disk.Run(read_piece));
    RF_RETURN_IF_ERROR(AppendSavedKeys(piece, open->rested_ms, store));
  }
  const size_t filter_bytes = store.admission_filter().size();
  if (filter_bytes == 0) return absl::OkStatus();
  const auto read_filter = [open, filter_bytes](const Watch& /*progress*/) {
    return open->keyed->ReadAdmissionFilter(filter_bytes);
  };
  RF_ASSIGN_OR_RETURN(const std::vector<std::byte> filter, disk.Run(read_filter));
  return store.MergeAdmissionFilter(filter);
}

absl::StatusOr<Shard::TablePtr> RestoreKeyedTable(DiskThread& disk, OpenCheckpoint* open,
                                                  TableId id, const TableBuilder& builder) {
  const TableSpec& spec = open->table->spec();
  const int64_t partitions = builder.server.options.fleet.partitions();
  const int64_t capacity = spec.keyed.value_or(KeyedOptions()).capacity.value_or(partitions);
  if (capacity < partitions) {
    return FailedPrecondition("its capacity is ", capacity, ", and the fleet has ", partitions,
                              " partitions; restore it onto no more than ", capacity);
  }
  RF_ASSIGN_OR_RETURN(const Policy policy, Policy::Hashed(partitions));
  RF_ASSIGN_OR_RETURN(Shard::TablePtr table, builder.Create(id, spec, policy, nullptr));
  // Partitions are equal ranges of the hash, in order, so only those that overlap are read.
  const int partition = builder.server.partition();
  const int64_t saved = open->table->policy().partitions();
  for (int64_t from = partition * saved / partitions; from * partitions < (partition + 1) * saved;
       ++from) {
    RF_RETURN_IF_ERROR(RestoreKeys(disk, open, from, *table, partition));
  }
  return table;
}

// A table that stays must keep its policy.
absl::Status CheckMayReplace(const Policy& policy, const std::set<std::string>& replaced,
                             const Shard& shard) {
  for (const Shard::TablePtr& table : shard.Tables()) {
    if (table->spec.policy == policy.name() &&
        table->policy.fingerprint() != policy.fingerprint() &&
        !replaced.contains(table->spec.name)) {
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
  const std::vector<Policy>& policies = open->new_policies;
  RF_RETURN_IF_ERROR(disk.Run([open, index](const Watch& progress) {
    open->table = TableReader::Open(open->saved, index, open->policies, progress);
    return open->table.status();
  }));
  TableSpec spec = open->table->spec();
  if (spec.keyed) return RestoreKeyedTable(disk, open, id, builder);
  if (std::ssize(spec.weights) != partitions) spec.weights.clear();
  const auto renumber = [open, spec](const Watch& /*progress*/) {
    RF_ASSIGN_OR_RETURN(open->saved_ids, open->renumberer->SavedIdsOf(spec));
    return absl::OkStatus();
  };
  if (open->renumberer) RF_RETURN_IF_ERROR(disk.Run(renumber));
  const auto book = std::ranges::find(policies, spec.policy, &Policy::name);
  RF_ASSIGN_OR_RETURN(const Policy policy, book != policies.end() ? *book : shard.PolicyFor(spec));
  if (policy.partitions() != partitions) {
    return FailedPrecondition(
        "its policy ", Quote(spec.policy), " has ", policy.partitions(),
        " partitions, and the fleet has ", partitions,
        "; only range and interleaved tables can be cut anew, and a graph's if the fleet has the ",
        "--part-config of a new partitioning");
  }
  return builder.CreateFrom(id, spec, policy, std::bind_front(ReadSavedRows, std::ref(disk), open));
}

}  // namespace

absl::StatusOr<std::vector<int>> TablesToRestore(const v1::Change::Restore& restore,
                                                 const v1::Manifest& manifest) {
  std::set<std::string> wanted(restore.tables().begin(), restore.tables().end());
  std::vector<int> chosen;
  for (int index = 0; index < manifest.tables_size(); ++index) {
    if (restore.tables().empty() || wanted.erase(manifest.tables(index).spec().name()) > 0)
      chosen.push_back(index);
  }
  if (!wanted.empty()) return NotFound("the checkpoint has no table ", Quote(*wanted.begin()));
  return chosen;
}

absl::StatusOr<Mutation> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                        const TableBuilder& builder) {
  const ServerOptions& options = builder.server.options;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options.checkpoint_dir));
  DiskThread disk(options.checkpoint_dir, options.checkpoint_timeout,
                  [&] { return builder.CheckRunning(); });
  auto* const open = disk.Make<OpenCheckpoint>();
  RF_RETURN_IF_ERROR(disk.Run(std::bind_front(&OpenCheckpoint::Open, open, store, restore)));
  const auto compare_graphs = [open, graph = options.graph, book = options.book,
                               restored = options.restored_graph](const Watch& /*progress*/) {
    RF_ASSIGN_OR_RETURN(open->renumberer,
                        Renumberer::For(open->saved, open->policies, graph, book, restored));
    for (const Policy& policy : open->policies) {
      open->new_policies.push_back(
          open->renumberer ? open->renumberer->book().FindPolicy(policy.name()).value_or(policy)
                           : policy);
    }
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(disk.Run(compare_graphs));
  const SavedCheckpoint& saved = open->saved;
  RF_ASSIGN_OR_RETURN(const std::vector<int> chosen, TablesToRestore(restore, saved.manifest));
  std::set<std::string> names;
  std::set<std::string> used_policies;
  for (const int index : chosen) {
    names.insert(saved.manifest.tables(index).spec().name());
    used_policies.insert(saved.manifest.tables(index).spec().dense().policy());
  }
  PutAll all;
  for (const Policy& policy : open->new_policies) {
    if (policy.partitions() != options.fleet.partitions()) continue;
    if (!restore.tables().empty() && !used_policies.contains(policy.name())) continue;
    RF_RETURN_IF_ERROR(CheckMayReplace(policy, names, shard));
    all.policies.push_back({policy});
  }
  for (const int index : chosen) {
    const TableId id{restore.last_table_id() - chosen.size() + 1 + all.tables.size()};
    RF_ASSIGN_OR_RETURN(all.tables.emplace_back().table,
                        Annotate(RestoreTable(disk, open, index, id, shard, builder), "table ",
                                 Quote(saved.manifest.tables(index).spec().name())));
  }
  return all;
}

}  // namespace rowfleet
