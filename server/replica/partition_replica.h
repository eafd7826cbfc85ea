// PartitionReplica is this server's copy of its partition, in one generation. Every change to the
// partition enters here. With backups it becomes an entry of the ReplicatedLog, and reaches the
// ReplicaStateMachine once it is committed. With no backups it is applied at once.
//
// Threads: any thread may call any method.
//
// Invariants: the methods that take a LeaseId are for the primary. UNAVAILABLE from them means that
// this copy is not the primary, or no longer under that lease, or has too few backups for a write.
// A custom push handler runs only on the primary, and the log carries its result. While it runs,
// only the lock of its own table is held.
#pragma once

#include <memory>
#include <optional>

#include "server/replica/replica_state_machine.h"
#include "server/replica/table_locks.h"
#include "server/replica/validated_write.h"
#include "server/replication/replicated_log.h"

namespace rowfleet {

class PartitionReplica {
 public:
  // With `attempt` 0 this copy is the partition's first primary, and with a higher one it joins as
  // a backup. `server` must outlive this object.
  PartitionReplica(ServerContext& server, const v1::Directive& directive, uint32_t attempt);
  ~PartitionReplica() { Stop(); }

  void Stop();

  // The rule for linearizable reads: call AwaitLease(), read the shard, and then call Confirm()
  // with the same id. Only if that succeeds may what was read be sent to a client.
  //
  // AwaitLease() waits until this copy is the primary and is known to hold every acknowledged
  // write. Confirm() checks that this is still so, and that the copy was not wiped in between. It
  // comes after the read because the process may be paused, and replaced, at any moment.
  absl::StatusOr<LeaseId> AwaitLease(const WaitLimit& limit);
  absl::Status Confirm(LeaseId lease_id, const WaitLimit& limit);
  bool IsOver(LeaseId lease_id) const { return log_ ? log_->IsOver(lease_id) : stopped_.IsSet(); }

  // See ReplicatedLog::IsReady().
  bool IsReady(Access access, const Waker& waker) { return !log_ || log_->IsReady(access, waker); }

  // Filters the status of a read. If the device has failed and a backup can take over, this copy
  // stops, and the status becomes UNAVAILABLE.
  absl::Status StepDownOnDeviceFault(const absl::Status& status);

  // Submits a write. With no backups it has been applied, and the future is done, on return.
  absl::StatusOr<CommitFuturePtr> Write(LeaseId lease_id,
                                        const std::shared_ptr<ValidatedWrite>& write,
                                        const WaitLimit& limit);

  // These three log a directive (the controller's message with the cluster state), a staged change
  // of the catalogue, and a run of `rowfleet verify`. Each returns once it has taken effect.
  absl::Status ApplyDirective(LeaseId lease_id, const v1::Directive& directive,
                              const WaitLimit& limit);
  absl::Status Stage(LeaseId lease_id, const v1::Change& change, const WaitLimit& limit);
  absl::Status ChecksumAllCopies(LeaseId lease_id, uint64_t run, const WaitLimit& limit);

  // Logs the controller's membership or decisions, and returns once every in-sync copy holds them.
  absl::Status ReplicateControllerState(LeaseId lease_id, const v1::LogEntry& entry,
                                        const WaitLimit& limit);

  // UNIMPLEMENTED if a server with these features lacks one that the fleet has enabled.
  absl::Status CheckMayJoin(int server_id, const Features& features) const;

  // Lets clients on this host go on reading from shared memory. With backups, the log does that.
  void RenewLeases();

  ReplicaStateMachine& state() { return state_; }
  ReplicatedLog* log() { return log_ ? &*log_ : nullptr; }

 private:
  // Whether the table still exists, and its handlers have not been set since it was found.
  bool IsCurrent(const ShardTable& table);
  // Gives the write the handler's result, which may be a failure. An error is about this server.
  absl::Status RunCustomHandler(LeaseId lease_id, const ShardTable& table, ValidatedWrite& write,
                                const WaitLimit& limit);
  // Gives null, and writes nothing, unless `table` is current.
  absl::StatusOr<CommitFuturePtr> WriteNow(LeaseId lease_id, const ShardTable& table,
                                           const std::shared_ptr<ValidatedWrite>& write,
                                           const WaitLimit& limit);
  absl::StatusOr<CommitFuturePtr> Submit(LeaseId lease_id, const v1::LogEntry& entry,
                                         ReplicatedLog::Kind kind, const WaitLimit& limit);

  ReplicaStateMachine state_;
  Event stopped_;
  Mutex apply_mutex_;  // With no log, it orders the entries other than writes.

  // A write to a table with a custom push handler holds the table's lock from before the handler
  // reads the rows until the write is in order. It is taken before the other locks here.
  TableLocks table_locks_;

  // Orders writes with changes of the catalogue, so that a write knows its handler.
  Mutex order_mutex_;
  CommitFuturePtr pending_change_ ABSL_GUARDED_BY(order_mutex_);

  std::optional<ReplicatedLog> log_;
};

// A replica with the id from its AwaitLease(): the right to answer for the partition.
struct PrimaryLease {
  Shard& shard() const { return replica->state().shard(); }
  absl::Status Confirm(const WaitLimit& limit) const { return replica->Confirm(id, limit); }

  std::shared_ptr<PartitionReplica> replica;
  LeaseId id;
};

// The first view of a partition in the directive's generation.
replication::View FirstView(const FleetConfig& fleet, const v1::Directive& directive,
                            int partition);

}  // namespace rowfleet
