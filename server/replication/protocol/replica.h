// Primary and backup replication of one log, after PacificA, as a state machine with no I/O: calls
// and the time go in, and actions come out. docs/replication.md says why it is safe.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/replication/protocol/follower.h"
#include "server/replication/protocol/primary.h"

namespace rowfleet::replication {

// One server's copy. Not thread-safe. `now` is on a monotonic clock of its own, past that clock's
// epoch. After each call, the host carries out TakeActions().
class Replica {
 public:
  enum class Role { kPrimary, kBackup, kJoiner };

  // Its state is empty. `view` is one that the store has had. If that has `self`, as at the start
  // of a generation, it is the first view, and all its members are empty.
  Replica(const ReplicaId& self, const View& view, const Options& options, Time now);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  // The entry comes back in an Apply with this index, unless a Wipe comes first.
  //
  //   UNAVAILABLE           this is not the primary
  //   RESOURCE_EXHAUSTED    the window is full; try again after the next call
  //   FAILED_PRECONDITION   there are fewer than `min_copies`
  absl::StatusOr<Index> Propose(PayloadPtr payload, Time now, Limits limits = Limits::kApply);

  // The state has all that has been acknowledged anywhere, for any read that ends before this time.
  Time ReadLease(Time now);

  void Tick(Time now);
  void Receive(const Message& message, Time now);

  // What the store had when it answered.
  void OnView(const View& view, Time now);

  // The connection to it has been lost or refused. Unless it is heard again, it is replaced after a
  // lease, and not after the whole `silence`.
  void OnDisconnected(const ReplicaId& member, Time now);

  // From the host's work on the state, but for any that was asked for before a Wipe.
  // Once one piece is the last, so is each later one.
  void OnCaptured(Index index, PayloadPtr piece, bool last, Time now);
  void OnApplied(Index index, Time now);

  // The next entry has failed here for a cause that other copies may not share, such as a lack of
  // memory. A follower asks to be removed, and a primary removes its followers. The host calls this
  // from time to time, and applies nothing, until a Wipe comes or this copy is the only one.
  void OnFault(Time now);
  bool IsOnlyCopy() const { return primary_ && primary_->Lags().empty(); }

  // On a primary: how many entries each follower has applied fewer, by its server.
  std::map<int, uint64_t> Lags() const;

  std::vector<Action> TakeActions() { return std::exchange(context_.actions, {}); }

  Role role() const;
  const ReplicaId& self() const { return context_.self; }
  uint32_t highest_attempt() const { return context_.attempts; }
  const View& view() const { return context_.view; }
  const Log& log() const { return context_.log; }

 private:
  void SetTime(Time now);
  void Adopt(const View& view);
  void StartOver(uint32_t attempt);

  Context context_;
  // One of the two.
  std::optional<Primary> primary_;
  std::optional<Follower> follower_;
};

}  // namespace rowfleet::replication
