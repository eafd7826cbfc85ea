// Replica is one copy's side of the replication protocol: primary-backup replication of one log,
// after PacificA. It does no I/O. Its host (ReplicatedLog, or the tests' simulator) passes in
// messages and the time, and after each call carries out TakeActions(). docs/replication.md
// explains why the protocol is safe.
//
// Threads: not thread-safe.
//
// Invariants: an entry is applied only once every member of the view holds it, and all copies apply
// entries in the same order. A primary's read lease ends before any other copy can take over.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/replication/protocol/follower.h"
#include "server/replication/protocol/primary.h"

namespace rowfleet::replication {

// Every `now` comes from one monotonic clock, and is later than that clock's epoch. Copies need not
// share a clock.
class Replica {
 public:
  enum class Role { kPrimary, kBackup, kJoiner };

  // The host's state must be empty, and `view` must be one that the store has held. If `view`
  // contains `self`, as at the start of a generation, it must be the first view, in which all
  // members are empty.
  Replica(const ReplicaId& self, const View& view, const Options& options, Time now);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  // The entry comes back in an Apply with this index, unless a Wipe comes first.
  //
  //   UNAVAILABLE           this is not the primary
  //   RESOURCE_EXHAUSTED    the window is full, or a handover is near; try after the next call
  //   FAILED_PRECONDITION   there are fewer than `min_copies`
  absl::StatusOr<Index> Propose(PayloadPtr payload, Time now, Limits limits = Limits::kApply);

  // Whether this is the primary, and Propose() would not be RESOURCE_EXHAUSTED.
  bool HasRoom() const { return primary_ && primary_->HasRoom(); }

  // A read of the state that ends before the returned time sees every write that any primary has
  // acknowledged. A handover takes the lease back, so before it carries out a SwapView, the host
  // must end any reading that rests on a longer lease than this method now gives.
  Time ReadLease(Time now);

  // Returns how soon it should be called again.
  Duration Tick(Time now);
  void Receive(const Message& message, Time now);

  // On a primary: has every backup acknowledge now, and not only at the next heartbeat.
  void AskForAcks(Time now);

  // The view store has answered a ReadView or a SwapView with `view`.
  void OnView(const View& view, Time now);

  // The connection to `member` has been lost or refused. Unless it is heard from again, it is
  // replaced after a lease, and not after the whole `silence`.
  void OnDisconnected(const ReplicaId& member, Time now);

  // The host reports its work on the state with these two, except work that was asked for before a
  // Wipe. Once one piece is `last`, every later piece must be too.
  void OnCaptured(Index index, PayloadPtr piece, bool last, Time now);
  void OnApplied(Index index, Time now);

  // The next entry has failed here for a cause that other copies may not share, such as a lack of
  // memory. A follower asks to be removed, and a primary removes its followers. The host calls this
  // from time to time, and applies nothing, until a Wipe comes or this copy is the only one.
  void OnFault(Time now);
  bool IsOnlyCopy() const { return primary_ && primary_->IsOnlyCopy(); }

  // This server is stopping. A primary hands over, and a backup asks to be removed. Either goes on
  // working until role() is kJoiner, which never happens while IsLastCopy().
  void Leave(Time now);
  bool IsLastCopy() const { return primary_ && primary_->IsLastCopy(); }

  // Whether this is a removed backup that has kept its state, and may be admitted again with it.
  bool IsReturning() const { return follower_ && follower_->IsReturning(); }

  // On a primary: how many entries each follower is behind in applying, by server id. A removed
  // backup is left out until it asks to come back.
  std::map<int, uint64_t> Lags() const;

  std::vector<Action> TakeActions() { return std::exchange(context_.actions, {}); }

  Role role() const;
  const ReplicaId& self() const { return context_.self; }
  // Whether this copy last became the primary by a handover, and not by a failover.
  bool was_handed_over() const { return was_handed_over_; }
  uint32_t highest_attempt() const { return context_.attempts; }
  const View& view() const { return context_.view; }
  const Log& log() const { return context_.log; }

 private:
  void SetTime(Time now);
  void Adopt(const View& view);
  void StartOver(uint32_t attempt);

  Context context_;
  bool was_handed_over_ = false;
  // Exactly one of these is set.
  std::optional<Primary> primary_;
  std::optional<Follower> follower_;
};

}  // namespace rowfleet::replication
