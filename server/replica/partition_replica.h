#pragma once

#include <memory>
#include <optional>

#include "server/replica/replica_state_machine.h"
#include "server/replica/validated_write.h"
#include "server/replica/write_gate.h"
#include "server/replication/replicated_log.h"

namespace rowfleet {

// This server's copy of its partition, in one generation. With backups every change goes through
// their log, and with none it is applied at once. Thread-safe.
//
// The methods that take a Term are for the primary. UNAVAILABLE from them means that it is not, or
// no longer, or that it lacks the copies for a write.
class PartitionReplica {
 public:
  // With attempt 0 it is the partition's first primary, and with a higher one it joins.
  // `server` outlives it.
  PartitionReplica(ServerContext& server, const v1::Directive& directive, uint32_t attempt);
  ~PartitionReplica() { Stop(); }

  void Stop();

  // See ReplicatedLog::AwaitLease(). What was read before a call that gives the same term, or
  // before Confirm(), is true.
  absl::StatusOr<LeaseId> AwaitLease(const WaitLimit& limit);
  absl::Status Confirm(LeaseId lease_id, const WaitLimit& limit);
  bool IsOver(LeaseId lease_id) const { return log_ ? log_->IsOver(lease_id) : stopped_.IsSet(); }

  // For the status of a read. If the device has failed and a backup can take over, this copy stops,
  // and the status becomes UNAVAILABLE.
  absl::Status StepDownOnDeviceFault(const absl::Status& status);

  // With no backups, the receipt is done.
  absl::StatusOr<CommitFuturePtr> Write(LeaseId lease_id,
                                        const std::shared_ptr<ValidatedWrite>& write,
                                        const WaitLimit& limit);

  // Each returns once it has taken effect.
  absl::Status Direct(LeaseId lease_id, const v1::Directive& directive, const WaitLimit& limit);
  absl::Status Stage(LeaseId lease_id, const v1::Change& change, const WaitLimit& limit);
  absl::Status Sum(LeaseId lease_id, uint64_t run, const WaitLimit& limit);

  // Returns once every in-sync copy holds the entry, which is of the control state.
  absl::Status Save(LeaseId lease_id, const v1::LogEntry& entry, const WaitLimit& limit);

  // Runs `read` while writes wait, with every write before them applied. `read` calls its argument
  // now and then, and ends with any error from it.
  using Reading = std::function<absl::Status(const std::function<absl::Status()>& watch)>;
  absl::Status WithWritesPaused(LeaseId lease_id, const WaitLimit& limit, const Reading& read);
  const WriteGate& gate() const { return gate_; }

  // UNIMPLEMENTED if a server with these features lacks one that the fleet has enabled.
  absl::Status CheckMayJoin(int server_id, const Features& features) const;

  // Lets clients on this host read for a while longer, if they may.
  void RenewLeases();

  ReplicaStateMachine& state() { return state_; }
  ReplicatedLog* log() { return log_ ? &*log_ : nullptr; }

 private:
  absl::StatusOr<CommitFuturePtr> WriteNow(LeaseId lease_id,
                                           const std::shared_ptr<ValidatedWrite>& write,
                                           const WaitLimit& limit);
  absl::StatusOr<CommitFuturePtr> Submit(LeaseId lease_id, const v1::LogEntry& entry,
                                         ReplicatedLog::Kind kind, const WaitLimit& limit);

  ReplicaStateMachine state_;
  Event stopped_;
  WriteGate gate_;
  Mutex apply_mutex_;  // With no log, it orders the entries other than writes.

  // Orders writes with changes of the catalogue, so that a write knows its handler.
  Mutex order_mutex_;
  CommitFuturePtr pending_change_ ABSL_GUARDED_BY(order_mutex_);

  std::optional<ReplicatedLog> log_;
};

// A primary's right to answer for its partition.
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
