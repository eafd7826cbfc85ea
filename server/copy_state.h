#pragma once

#include <map>
#include <memory>
#include <string>

#include "rowfleet/v1/peer.pb.h"
#include "server/equipment.h"
#include "server/log/state_machine.h"
#include "server/shard.h"
#include "server/staging.h"
#include "server/sum_runs.h"

namespace rowfleet {

class RangeCursor;

namespace v1 {
class LogEntry;
class LogEntry_Sum;
class SnapshotPiece_Head;
}  // namespace v1

// All that the copies of a partition have in common: the shard, the last directive, the change that
// is staged, and in partition 0 the control state. Its own methods are thread-safe.
class CopyState final : public StateMachine {
 public:
  // The images of state.proto, or empty.
  struct Control {
    std::string members;
    std::string decisions;
  };

  // `server` outlives it.
  CopyState(Equipment& server, Generation generation);
  ~CopyState() override;

  Result Apply(const Parcel& entry) override;
  absl::StatusOr<Snapshot> Capture(const replication::Marker& marker) override;
  absl::StatusOr<bool> Install(const Parcel& piece) override;
  void Wipe() override;

  // Waits until the change is ready to be committed.
  absl::Status AwaitStaged(uint64_t number, const WaitLimit& limit) const;

  // For good. It ends the wait for a staged change, and clients on this host stop reading.
  void Stop();

  Shard& shard() { return shard_; }
  SumRuns& sums() { return sums_; }
  v1::Directive directive() const;
  Control control() const;
  uint64_t missing_bytes() const;

 private:
  Result ApplyEntry(v1::LogEntry& entry, const Parcel& parcel);
  Result Follow(const v1::Directive& directive);
  absl::Status Stage(v1::Change change);
  absl::Status Sum(const v1::LogEntry_Sum& sum);
  v1::SnapshotPiece_Head Head() const;
  void Unstage();

  Equipment& server_;
  const Generation generation_;
  Shard shard_;
  SumRuns sums_;
  Event stopped_;

  // For the thread that applies entries.
  bool awaits_head_ = false;
  std::map<replication::Member, std::unique_ptr<RangeCursor>> cursors_;

  // Only that thread changes these.
  mutable Mutex mutex_;
  v1::Directive directive_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<StagedChange> staged_ ABSL_GUARDED_BY(mutex_);
  Control control_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
