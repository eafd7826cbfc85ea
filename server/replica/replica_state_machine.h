// ReplicaStateMachine is all that the copies of a partition have in common: the shard, the last
// directive (the controller's message with the cluster state), the staged change of the catalogue,
// and in partition 0 the controller's state. It turns log entries into mutations of the shard, and
// captures and installs the pieces that a joining copy is sent.
//
// Threads: the log calls the StateMachine methods in the order of its entries. With no log,
// PartitionReplica calls ApplyEntry() on the request's thread. Any thread may call the other
// methods.
//
// Invariant: copies that have applied the same entries without a fault are equal, bit for bit.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "rowfleet/v1/peer.pb.h"
#include "server/replica/replica_checksums.h"
#include "server/replica/staged_change.h"
#include "server/replication/state_machine.h"
#include "server/runtime/server_context.h"
#include "server/storage/shard.h"

namespace rowfleet {

class RangeCursor;

namespace v1 {
class LogEntry;
class LogEntry_Sum;
class SnapshotPiece_Head;
}  // namespace v1

class ReplicaStateMachine final : public StateMachine {
 public:
  // A serialized MembersImage and DecisionsImage (see state.proto). Each is empty until it is first
  // logged.
  struct Control {
    std::string members;
    std::string decisions;
  };

  // `server` must outlive this object.
  ReplicaStateMachine(ServerContext& server, Generation generation);
  ~ReplicaStateMachine() override;

  std::vector<Result> Apply(std::span<const LogPayload* const> entries) override;
  absl::StatusOr<Snapshot> Capture(const replication::Marker& marker) override;
  absl::StatusOr<bool> Install(const LogPayload& piece) override;
  void Wipe() override;
  bool IsQuick(const LogPayload& entry) override;
  bool IsPreparing() const override;
  void SetLease(Time expiry) override;

  // Applies an entry other than a write.
  Result ApplyEntry(const LogPayload& payload);

  // Waits until the change is ready to be committed.
  absl::Status AwaitStaged(uint64_t number, const WaitLimit& limit) const;

  // Ends any wait for a staged change, and stops clients on this host from reading. It cannot be
  // undone.
  void Stop();

  Shard& shard() { return shard_; }
  ReplicaChecksums& sums() { return sums_; }
  v1::Directive directive() const;
  Control control() const;
  uint64_t missing_bytes() const;

 private:
  // Applies the writes at the start of `entries`, if there are any, and adds their results.
  void ApplyWrites(std::span<const LogPayload* const> entries, std::vector<Result>& results);
  Result Follow(const v1::Directive& directive);
  absl::Status Stage(v1::Change change);
  absl::Status Sum(const v1::LogEntry_Sum& sum);
  v1::SnapshotPiece_Head Head() const;
  void Unstage();

  ServerContext& server_;
  const Generation generation_;
  Shard shard_;
  ReplicaChecksums sums_;
  Event stopped_;

  // Only the thread that applies entries uses these two.
  bool awaits_head_ = false;
  std::map<replication::ReplicaId, std::unique_ptr<RangeCursor>> cursors_;

  // Applying an entry changes these, and any thread may read them.
  mutable Mutex mutex_;
  v1::Directive directive_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<StagedChange> staged_ ABSL_GUARDED_BY(mutex_);
  Control control_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
