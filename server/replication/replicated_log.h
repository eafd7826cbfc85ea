// ReplicatedLog runs the replication protocol for one partition on one server. It is the host of a
// replication::Replica: it supplies the clock, the channels to the other copies and the view store,
// and applies committed entries to a StateMachine. See docs/replication.md.
//
// Threads: any thread may call any method. One mutex guards the Replica. The log owns a ticker, a
// view store client, two senders for each other copy, and the applier, which calls the StateMachine
// without the mutex. Waking one of those takes longer than a small write does. So where they are
// idle, Append() and Receive() send small messages and apply quick entries themselves.
//
// Invariants: entries are applied in log order, and only once every member of the view holds them.
// The state is never wiped while a LeaseId is current. When a LeaseId ends, every CommitFuture that
// is still pending fails with UNAVAILABLE.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/periodic.h"
#include "base/worker.h"
#include "net/rpc/typed_call.h"
#include "net/security/credentials.h"
#include "net/wire/features.h"
#include "server/replication/commit_future.h"
#include "server/replication/protocol/replica.h"
#include "server/replication/state_machine.h"
#include "server/replication/transport/replication_channel.h"
#include "server/replication/view_store/async_view_client.h"

namespace rowfleet {

// What a request is about to do with the state.
enum class Access { kRead, kWrite };

// Identifies one unbroken period of this copy as the primary. It is a local counter, and not the
// view's term. It ends when the copy hands over, or is wiped or stopped.
enum class LeaseId : uint64_t {};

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
    // Called, with the log's mutex held, for a server that asks to join. An error keeps it out.
    std::function<absl::Status(int server, const Features& features)> check_joiner;
    // Called, with the log's mutex held, when this primary steps down. The server should then stop.
    std::function<void(const absl::Status&)> on_broken;
  };

  enum class Kind {
    kWrite,        // Subject to the window and to `min_copies`.
    kBookkeeping,  // Exempt from both limits.
    kControl,      // Exempt too, and its CommitFuture is done at commit, before it is applied.
  };

  struct ReplicationState {
    v1::ServerInfo::State state;
    replication::View view;
    std::map<int, uint64_t> lags;
    uint32_t highest_attempt;
    uint64_t takeovers;
  };

  // `state` must outlive this object.
  ReplicatedLog(Setup setup, StateMachine& state);
  ~ReplicatedLog();

  // Leaves the view before this server stops: a primary hands over, and a backup has itself
  // removed. Returns false if this copy is the last in sync, or is still in the view at the
  // deadline.
  bool Leave(Time deadline);
  // After Leave() has failed: waits on, for another copy to catch up or the view store to return.
  bool AwaitLeft(Time deadline);

  // Ends every wait, and stops taking part in the protocol.
  void Stop();

  // The rule for linearizable reads: call AwaitLease(), read the state, and call AwaitLease()
  // again. The read is valid if both calls return the same LeaseId; otherwise it must be discarded.
  //
  // AwaitLease() waits until this copy holds a read lease, which means that its state has every
  // write that any primary has acknowledged. UNAVAILABLE unless this copy is the primary.
  absl::StatusOr<LeaseId> AwaitLease(const WaitLimit& limit);
  // Whether `lease_id`, from AwaitLease(), has ended.
  bool IsOver(LeaseId lease_id) const;

  // Whether AwaitLease(), and for a write Append(), would now return at once, if only with an
  // error. If not, `waker` is woken when they may.
  bool IsReady(Access access, const Waker& waker);

  // Proposes `entry`, waiting while the window is full. UNAVAILABLE if `lease_id` has ended.
  absl::StatusOr<CommitFuturePtr> Append(LeaseId lease_id, const LogPayloadPtr& entry, Kind kind,
                                         const WaitLimit& limit);

  // Append() in two halves, for a caller that must append under a lock of its own. The second sends
  // the entry, and is best called without that lock.
  absl::StatusOr<CommitFuturePtr> Propose(LeaseId lease_id, const LogPayloadPtr& entry, Kind kind,
                                          const WaitLimit& limit);
  void RunQueued() ABSL_LOCKS_EXCLUDED(mutex_);

  // Waits until all that has been appended is applied.
  absl::Status Drain(LeaseId lease_id, const WaitLimit& limit);

  // Waits until no follower is more than `lag` applied entries behind this copy.
  absl::Status AwaitBackups(LeaseId lease_id, uint64_t lag, const WaitLimit& limit);

  // Waits until every backup has applied what this copy has so far, and none IsPreparing().
  absl::Status AwaitPrepared(LeaseId lease_id, const WaitLimit& limit);

  // UNAVAILABLE while there are fewer than `min_copies`.
  absl::Status CheckCopies() const;

  // Called when this copy's state is damaged. A primary that has a backup stops, so that the backup
  // takes over, and returns true. Any other copy returns false.
  bool StepDown(const absl::Status& fault);

  // The handlers of other copies' incoming streams call these two.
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
    std::optional<StateMachine::Result> result = {};  // Set once an Apply has been carried out.
  };

  absl::Status CheckPrimary() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckLeaseId(LeaseId lease_id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status WaitForChange(const WaitLimit& limit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Status TooFewCopies() const;
  bool StepDownLocked(const absl::Status& fault) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Carries out the replica's actions, after each call to it.
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The same, but messages and entries only queue up, until RunQueued() is called unlocked.
  void QueueActions() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasLease() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PublishLease() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndLease() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool RefusesJoiner(const replication::Message& message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteNewView() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Duration Tick();
  void OnView(const replication::View& view);

  // Applies a quick entry in the applier's place. False if there is work left for the applier.
  bool TryToApply(Work& work);
  // Reports an entry that has been applied, unless its lease has ended.
  void FinishEntry(Work& work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These run on the applier thread.
  void Perform(Work work);
  void ApplyWithThoseAfterIt(Work first);
  void Perform(const replication::Capture& capture, LeaseId lease_id);
  void Perform(const replication::Install& install, LeaseId lease_id);
  // Waits after a fault, and applies nothing meanwhile. Returns true once this copy is the only
  // one, and false if it is wiped or stopped first. With `is_damage`, this copy is the wrong one,
  // so a primary steps down instead of removing its backups.
  bool HandleFault(const absl::Status& fault, bool is_damage, LeaseId lease_id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Setup setup_;
  const int partition_;
  StateMachine& state_;

  mutable Mutex mutex_;
  CondVar changed_;
  replication::Replica replica_ ABSL_GUARDED_BY(mutex_);
  LeaseId lease_id_ ABSL_GUARDED_BY(mutex_) = {};
  Time published_lease_ ABSL_GUARDED_BY(mutex_);  // What the state was last told.
  // By server: the last entry that it had applied at a time when it was preparing nothing.
  std::map<int, replication::Index> prepared_ ABSL_GUARDED_BY(mutex_);
  std::map<replication::Index, PendingEntry> pending_ ABSL_GUARDED_BY(mutex_);
  absl::Status loss_ ABSL_GUARDED_BY(mutex_);  // Set if the last copy lacks a write.
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  // This joiner has the whole state, and hears from its primary, so it may be in the view.
  bool snapshot_installed_ ABSL_GUARDED_BY(mutex_) = false;
  Time last_heard_ ABSL_GUARDED_BY(mutex_);
  replication::View logged_view_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Incarnation> refused_ ABSL_GUARDED_BY(mutex_);  // Joiners that have been logged.
  uint64_t takeovers_ ABSL_GUARDED_BY(mutex_) = 0;

  CondVar lease_ended_;
  WaitList awaiting_lease_ ABSL_GUARDED_BY(mutex_);
  WaitList awaiting_room_ ABSL_GUARDED_BY(mutex_);

  std::map<int, ReplicationChannel> channels_;  // By server.
  std::optional<AsyncViewClient> view_client_;
  std::optional<Worker<Work>> applier_;
  std::optional<Periodic> ticker_;
};

}  // namespace rowfleet
