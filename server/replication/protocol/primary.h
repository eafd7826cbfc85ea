// Primary is the half of a Replica that runs on the view's primary. It numbers entries, commits
// those that every needed follower holds, copies the state to joiners, and changes the view as
// followers fail and join.
//
// Threads: only its Replica calls it.
//
// Invariants: commits and leases wait for every follower that is in the view, or may be. An entry
// stays in the log until every follower has applied it. At most one view proposal is undecided.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/replication/protocol/follower_progress.h"

namespace rowfleet::replication {

class Primary {
 public:
  // `context` must outlive this object. Its view has just made this copy the primary.
  explicit Primary(Context& context);

  // Replica documents these methods.
  absl::StatusOr<Index> Propose(PayloadPtr payload, Limits limits);
  Time ReadLease() const;
  void Tick();
  void OnCaptured(Index index, PayloadPtr piece, bool last);
  void OnDisconnected(const ReplicaId& member);
  void OnFault();
  std::map<int, uint64_t> Lags() const;

  void OnAck(const ReplicaId& from, const Ack& ack);
  void OnJoin(const ReplicaId& from);
  void OnViewChanged();  // A view that this primary proposed has been adopted.
  void OnStoreAnswer();

  // Commits, releases and sends whatever has become possible. Call it after each event above.
  void Advance();

 private:
  struct Invited {
    uint32_t attempt = 0;  // The latest attempt that was invited. None is invited twice.
    Time not_before = {};  // Delays a joiner that has held up writes, or has resigned.
  };

  FollowerProgress* Find(const ReplicaId& member);
  void CopyStateTo(FollowerProgress& joiner);
  std::optional<View> NextView() const;
  bool MayAdmit(const FollowerProgress& joiner) const;
  void Commit();
  void Release();

  Context& context_;
  const Index inherited_;  // The last entry from earlier terms.
  std::vector<FollowerProgress> followers_;
  std::map<std::pair<int, Incarnation>, Invited> invited_;
};

}  // namespace rowfleet::replication
