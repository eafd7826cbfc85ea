#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <thread>

#include "base/periodic.h"
#include "net/credentials.h"
#include "net/messages.h"
#include "server/log/link.h"
#include "server/log/state_machine.h"
#include "server/log/view_desk.h"
#include "server/replication/replica.h"

namespace rowfleet {

// What becomes of an entry. Thread-safe.
class Receipt {
 public:
  static std::shared_ptr<const Receipt> Done(absl::Status status) {
    auto receipt = std::make_shared<Receipt>();
    receipt->Finish(std::move(status));
    return receipt;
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

using ReceiptPtr = std::shared_ptr<const Receipt>;

// One spell of a copy as the primary. Nothing is wiped within it.
enum class Term : uint64_t {};

// Runs a Replica: it gives it the clock, the links, the view store, and a thread that applies its
// entries. Thread-safe.
class ReplicatedLog {
 public:
  struct Setup {
    FleetConfig fleet;
    Credentials credentials;
    Credentials store_credentials;
    ViewStoreAddress store;
    Seal seal;
    replication::Member self;
    replication::View first_view;
    replication::Options options;
    // It has stepped down, and the server is to stop.
    std::function<void(const absl::Status&)> on_broken;
  };

  enum class Kind {
    kWrite,        // It is held to the window and to `min_copies`.
    kBookkeeping,  // It is not.
    kControl,      // Nor is it, and its receipt does not wait for earlier entries to be applied.
  };

  struct Standing {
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
  absl::StatusOr<Term> AwaitLease(const WaitLimit& limit);
  bool IsOver(Term term) const;

  // The LeaseTime() up to which the state may be read.
  Time Lease();

  // It waits while the window is full.
  absl::StatusOr<ReceiptPtr> Append(Term term, const ParcelPtr& entry, Kind kind,
                                    const WaitLimit& limit);

  // Waits until all that has been appended is applied.
  absl::Status Drain(Term term, const WaitLimit& limit);

  // Waits until no follower has over `lag` entries fewer applied than this copy.
  absl::Status AwaitBackups(Term term, uint64_t lag, const WaitLimit& limit);

  // UNAVAILABLE while there are fewer than `min_copies`.
  absl::Status CheckCopies() const;

  // For a primary whose state is no longer whole. If it has a backup, it stops, and gives true.
  bool StepDown(const absl::Status& fault);

  // From other copies' links.
  void Receive(const replication::Message& message);
  void OnDisconnected(const replication::Member& member);

  Standing standing() const;

 private:
  struct Waiter {
    std::shared_ptr<Receipt> receipt;
    Kind kind;
  };

  absl::Status CheckPrimary() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckTerm(Term term) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Pause(const WaitLimit& limit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Status TooFewCopies() const;
  bool StepDownLocked(const absl::Status& fault) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Carries out the replica's actions, after each call to it.
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndTerm() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteNewView() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Duration Tick();
  void OnView(const replication::View& view);

  // The thread that works on the state.
  void Work();
  void Perform(const replication::Apply& apply, Term term);
  void Perform(const replication::Capture& capture, Term term);
  void Perform(const replication::Install& install, Term term);
  // After a fault. False if this copy has been wiped or stopped meanwhile, and true if it is now
  // the only one. With `is_damage`, this copy is the one that is wrong even if it is the primary.
  bool SitOut(const absl::Status& fault, bool is_damage, Term term)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Setup setup_;
  const int partition_;
  StateMachine& state_;

  mutable Mutex mutex_;
  CondVar changed_;
  replication::Replica replica_ ABSL_GUARDED_BY(mutex_);
  Term term_ ABSL_GUARDED_BY(mutex_) = {};  // It rises with each wipe.
  std::map<replication::Index, Waiter> waiters_ ABSL_GUARDED_BY(mutex_);
  absl::Status loss_ ABSL_GUARDED_BY(mutex_);  // Set if the last copy lacks a write.
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  bool may_be_admitted_ ABSL_GUARDED_BY(mutex_) = false;  // As a joiner that has all the pieces.
  Time last_heard_ ABSL_GUARDED_BY(mutex_);
  replication::View logged_view_ ABSL_GUARDED_BY(mutex_);
  uint64_t takeovers_ ABSL_GUARDED_BY(mutex_) = 0;

  CondVar work_arrived_;
  std::deque<replication::Action> work_ ABSL_GUARDED_BY(mutex_);

  std::map<int, Link> links_;  // By server.
  std::optional<ViewDesk> desk_;
  std::thread worker_;
  std::optional<Periodic> ticker_;
};

}  // namespace rowfleet
