// A Shard is one partition of every table, together with the policies, the table that deduplicates
// retries, and the synchronous steps that are being collected. It knows nothing of replication.
//
// Threads: any thread may call any method. Mutations take their places in the order one at a time,
// under `apply_mutex_`. Writes that come together then change their rows together, on many threads
// (write_batch.h). Every other mutation waits for those before it. Reads run beside them all.
//
// Invariants: once a shard is complete, it changes only through Apply(). Shards that apply the same
// mutations in the same order hold the same bits. A client's write counts once, however often it is
// applied.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/waker.h"
#include "server/storage/mutation.h"
#include "server/storage/write_batch.h"

namespace rowfleet {

class Shard {
 public:
  using TablePtr = std::shared_ptr<const ShardTable>;

  // What a shard knows beside its tables and policies.
  struct Metadata {
    DedupTable dedup_table;
    SyncStepBuffer steps;
  };

  struct Applied {
    absl::Status status = {};  // An error means that no row has changed.
    // Set if the device failed a write, even one that completes a synchronous step.
    absl::Status fault = {};
    bool is_stale = false;  // The table was not the expected one, and nothing has changed.
  };

  // A mutation with what applying it needs. A custom handler is never run here: a push to a table
  // that has one needs the `custom_result`, whose rows are assigned. If `expected` is given, rows
  // are written only if the table's handlers have not been set since the caller found it.
  struct Change {
    const Mutation* mutation;
    const CustomHandlerResult* custom_result = nullptr;
    const ShardTable* expected = nullptr;
    Applied applied = {};
  };

  // `pool` must outlive this object.
  Shard(int partitions, ThreadPool& pool) : partitions_(partitions), pool_(pool) {}

  // Changes that threads bring at the same time are applied together, by one of them.
  Applied Apply(Change change) ABSL_LOCKS_EXCLUDED(apply_mutex_);
  Applied Apply(const Mutation& mutation) { return Apply(Change{&mutation}); }

  // Has the effect of applying each in turn, and fills in its `applied`.
  void ApplyAll(std::span<Change* const> changes) ABSL_LOCKS_EXCLUDED(apply_mutex_);

  // Whether a small write to the table would now wait for neither the apply lock nor a GPU.
  bool IsReadyFor(TableId table) ABSL_LOCKS_EXCLUDED(apply_mutex_);

  // Gives what the table's custom push handler makes of a push or a chunk of a step, if that is the
  // next write to the table. The shard does not change, and other mutations go on meanwhile.
  CustomHandlerResult RunCustomHandler(const ShardTable& table, const Mutation& mutation,
                                       const HandlerPool::Watch& watch)
      ABSL_LOCKS_EXCLUDED(apply_mutex_);

  // Clients on this host may read the rows until this LeaseTime().
  void RenewLeases(Time expiry);

  // These four are for state transfer. While a table is being sent to this shard, the shard holds
  // only its first rows, and writes skip the others.
  Metadata CopyMetadata() ABSL_LOCKS_EXCLUDED(apply_mutex_);
  void RestoreMetadata(Metadata metadata) ABSL_LOCKS_EXCLUDED(apply_mutex_);
  void SetHeldRows(const ShardTable& table, int64_t rows);
  int64_t HeldRowsOf(const ShardTable& table) const;

  // These add the locking that the stores' methods of the same names ask for.
  absl::Status Gather(const ShardTable& table, ArrayIndex array, const Lookup& lookup,
                      const LookupIds& ids) ABSL_LOCKS_EXCLUDED(apply_mutex_);
  absl::StatusOr<std::vector<int64_t>> CopyRange(const ShardTable& table, ArrayIndex array,
                                                 RowRange range, std::byte* out)
      ABSL_LOCKS_EXCLUDED(apply_mutex_);
  absl::Status Contains(const ShardTable& table, std::span<const int64_t> keys, std::byte* found)
      ABSL_LOCKS_EXCLUDED(apply_mutex_);
  absl::StatusOr<int64_t> CountNonzero(const ShardTable& table, ArrayIndex array)
      ABSL_LOCKS_EXCLUDED(apply_mutex_);

  // Runs `work`, which must be brief, while no mutation is being applied.
  void BetweenMutations(const std::function<void()>& work) ABSL_LOCKS_EXCLUDED(apply_mutex_);

  // If the step is still waiting, `waker` is woken when it may have ended.
  StepState FindStep(const StepTicket& ticket, const Waker& waker)
      ABSL_LOCKS_EXCLUDED(apply_mutex_);

  absl::StatusOr<TablePtr> FindTable(TableId id) const;
  absl::StatusOr<TablePtr> FindTable(const std::string& name) const;
  std::vector<TablePtr> Tables() const;  // Oldest first.
  int64_t table_count() const;

  absl::StatusOr<Policy> FindPolicy(const std::string& name) const;
  std::vector<Policy> Policies() const;

  // The policy that a table of this spec would have.
  absl::StatusOr<Policy> PolicyFor(const TableSpec& spec) const;

 private:
  void ApplyOne(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  Applied ApplyRows(Change& change, const WriteId& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  void FinishBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const AbortStep& abort) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const PutTable& put) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const DropTable& drop) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const PutPolicy& put) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const PutAll& all) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const LiveClients& live_clients)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  absl::Status ApplyLocked(const Clear& clear) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);

  // Calls `read`, and if that gives ABORTED, again with the writers kept out.
  absl::Status ReadWhole(const std::function<absl::Status()>& read)
      ABSL_LOCKS_EXCLUDED(apply_mutex_);

  void Retire(const ShardTable& table) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);

  const int partitions_;
  ThreadPool& pool_;

  // The changes that wait for their turn in Apply(). Those that arrive during one turn make the
  // next.
  Mutex queue_mutex_;
  CondVar turn_ended_;
  std::vector<Change*> queue_ ABSL_GUARDED_BY(queue_mutex_);
  uint64_t turns_begun_ ABSL_GUARDED_BY(queue_mutex_) = 0;
  uint64_t turns_ended_ ABSL_GUARDED_BY(queue_mutex_) = 0;

  // Held while rows are written. Taken before catalogue_mutex_.
  Mutex apply_mutex_;
  DedupTable dedup_table_ ABSL_GUARDED_BY(apply_mutex_);
  SyncStepBuffer steps_ ABSL_GUARDED_BY(apply_mutex_);
  WaitList awaiting_steps_ ABSL_GUARDED_BY(apply_mutex_);
  WriteBatch batch_ ABSL_GUARDED_BY(apply_mutex_);
  std::vector<Change*> batched_ ABSL_GUARDED_BY(apply_mutex_);

  // Never held while rows are written, so that a read never waits behind a large mutation.
  mutable Mutex catalogue_mutex_;
  std::map<TableId, TablePtr> tables_ ABSL_GUARDED_BY(catalogue_mutex_);
  std::map<std::string, TableId> table_ids_ ABSL_GUARDED_BY(catalogue_mutex_);
  std::map<std::string, Policy> policies_ ABSL_GUARDED_BY(catalogue_mutex_);
  std::map<TableId, int64_t> held_rows_ ABSL_GUARDED_BY(catalogue_mutex_);  // Partial tables.
  Time lease_ ABSL_GUARDED_BY(catalogue_mutex_);
};

}  // namespace rowfleet
