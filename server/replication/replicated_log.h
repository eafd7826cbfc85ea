#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/periodic.h"
#include "base/worker.h"
#include "net/rpc/typed_call.h"
#include "net/security/credentials.h"
#include "net/wire/features.h"
#include "server/replication/protocol/replica.h"
#include "server/replication/state_machine.h"
#include "server/replication/transport/replication_channel.h"
#include "server/replication/view_store/async_view_client.h"

namespace rowfleet {

// What becomes of an entry. Thread-safe.
class CommitFuture {
 public:
  static std::shared_ptr<const CommitFuture> Done(absl::Status status) {
    auto commit = std::make_shared<CommitFuture>();
    commit->Finish(std::move(status));
    return commit;
  }

  // The entry's own status, or UNAVAILABLE if it is to be sent again.
  absl::Status Await(const WaitLimit& limit) const;
  bool IsDone() const { return done_.IsSet(); }

  // Once only.
  void Finish(absl::Status status) {
    status_ = std::move(status);
    done_.Set();
  }

 private:
  absl::Status status_;
  Event done_;
};

using CommitFuturePtr = std::shared_ptr<const CommitFuture>;

// One spell of a copy as the primary. Nothing is wiped within it.
enum class LeaseId : uint64_t {};

// Runs a Replica: it gives it the clock, the links, the view store, and a thread that applies its
// entries. Thread-safe.
class ReplicatedLog {
 public:
  struct Setup {
    FleetConfig fleet;
    Credentials credentials;
    Credentials store_credentials;
    ViewStoreAddress store;
    GenerationKey generation_key;
    replication::ReplicaId self;
    replication::View first_view;
    replication::Options options;
    Features features;  // This server's, which it shows when it asks to join.
    // It has stepped down, and the server is to stop.
    std::function<void(const absl::Status&)> on_broken;
  };

  enum class Kind {
    kWrite,        // It is held to the window and to `min_copies`.
    kBookkeeping,  // It is not.
    kControl,      // Nor is it, and its receipt does not wait for earlier entries to be applied.
  };

  struct ReplicationState {
    v1::ServerInfo::State state;
    replication::View view;
    std::map<int, uint64_t> lags;
    uint32_t highest_attempt;
    uint64_t takeovers;
  };

  // `state` outlives it.
  ReplicatedLog(Setup setup, StateMachine& state);
  ~ReplicatedLog();

  // Ends every wait, and all part in the protocol.
  void Stop();

  // Waits until the state is known to have all that has been acknowledged anywhere. UNAVAILABLE
  // unless this is the primary.
  absl::StatusOr<LeaseId> AwaitLease(const WaitLimit& limit);
  bool IsOver(LeaseId lease_id) const;

  // The LeaseTime() up to which the state may be read.
  Time Lease();

  // It waits while the window is full.
  absl::StatusOr<CommitFuturePtr> Append(LeaseId lease_id, const LogPayloadPtr& entry, Kind kind,
                                         const WaitLimit& limit);

  // Waits until all that has been appended is applied.
  absl::Status Drain(LeaseId lease_id, const WaitLimit& limit);

  // Waits until no follower has over `lag` entries fewer applied than this copy.
  absl::Status AwaitBackups(LeaseId lease_id, uint64_t lag, const WaitLimit& limit);

  // UNAVAILABLE while there are fewer than `min_copies`.
  absl::Status CheckCopies() const;

  // For a primary whose state is no longer whole. If it has a backup, it stops, and gives true.
  bool StepDown(const absl::Status& fault);

  // From other copies' links.
  void Receive(const replication::Message& message);
  void OnDisconnected(const replication::ReplicaId& member);

  ReplicationState replication_state() const;

 private:
  struct PendingEntry {
    std::shared_ptr<CommitFuture> commit;
    Kind kind;
  };

  // An action on the state, with the lease under which it was asked for.
  struct Work {
    replication::Action action;
    LeaseId lease_id;
  };

  absl::Status CheckPrimary() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckLeaseId(LeaseId lease_id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Pause(const WaitLimit& limit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Status TooFewCopies() const;
  bool StepDownLocked(const absl::Status& fault) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Carries out the replica's actions, after each call to it.
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndLease() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteNewView() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Duration Tick();
  void OnView(const replication::View& view);

  // The thread that works on the state.
  void Perform(const Work& work);
  void Perform(const replication::Apply& apply, LeaseId lease_id);
  void Perform(const replication::Capture& capture, LeaseId lease_id);
  void Perform(const replication::Install& install, LeaseId lease_id);
  // After a fault. False if this copy has been wiped or stopped meanwhile, and true if it is now
  // the only one. With `is_damage`, this copy is the one that is wrong even if it is the primary.
  bool HandleFault(const absl::Status& fault, bool is_damage, LeaseId lease_id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Setup setup_;
  const int partition_;
  StateMachine& state_;

  mutable Mutex mutex_;
  CondVar changed_;
  replication::Replica replica_ ABSL_GUARDED_BY(mutex_);
  LeaseId lease_id_ ABSL_GUARDED_BY(mutex_) = {};  // It rises with each wipe.
  std::map<replication::Index, PendingEntry> pending_ ABSL_GUARDED_BY(mutex_);
  absl::Status loss_ ABSL_GUARDED_BY(mutex_);  // Set if the last copy lacks a write.
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  bool may_be_admitted_ ABSL_GUARDED_BY(mutex_) = false;  // As a joiner that has all the pieces.
  Time last_heard_ ABSL_GUARDED_BY(mutex_);
  replication::View logged_view_ ABSL_GUARDED_BY(mutex_);
  uint64_t takeovers_ ABSL_GUARDED_BY(mutex_) = 0;

  CondVar lease_ended_;

  std::map<int, ReplicationChannel> channels_;  // By server.
  std::optional<AsyncViewClient> view_client_;
  std::optional<Worker<Work>> applier_;
  std::optional<Periodic> ticker_;
};

}  // namespace rowfleet
