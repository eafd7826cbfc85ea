// Primary is the half of a Replica that runs on the view's primary. It numbers entries, commits
// those that every needed follower holds, copies the state to joiners, and changes the view as
// followers fail and join. handover.cc has the part that gives the partition to a backup.
//
// Threads: only its Replica calls it.
//
// Invariants: commits and leases wait for every follower that is in the view, or may be. An entry
// stays in the log until every follower has applied it. At most one view proposal is undecided,
// and while one names another primary, this copy has no lease and takes no entry.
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
  bool HasRoom() const { return !draining_since_ && !IsHandingOver() && !IsWindowFull(); }
  Time ReadLease() const;
  void Tick();
  void AskForAcks();
  void OnCaptured(Index index, PayloadPtr piece, bool last);
  void OnDisconnected(const ReplicaId& member);
  void OnFault();
  std::map<int, uint64_t> Lags() const;
  bool IsOnlyCopy() const { return followers_.empty(); }
  bool IsLastCopy() const;

  void OnAck(const ReplicaId& from, const Ack& ack);
  void OnJoin(const ReplicaId& from, const Join& join);
  void OnViewChanged();  // A view that this primary proposed has been adopted.
  void OnStoreAnswer();

  // Commits, releases and sends whatever has become possible. Call it after each event above.
  void Advance();

 private:
  struct Invited {
    uint32_t attempt = 0;  // The latest attempt that was invited. None is invited twice.
    Time not_before = {};  // Delays a joiner that has fallen too far behind, or has resigned.
  };

  FollowerProgress* Find(const ReplicaId& member);
  bool IsWindowFull() const;
  void DropFailedFollowers();
  void CopyStateTo(FollowerProgress& joiner);
  void SendNews(Index committed_before);
  std::optional<View> NextView() const;
  bool MayAdmit(const FollowerProgress& joiner) const;
  void Commit();
  void Release();

  bool IsHandingOver() const;
  const FollowerProgress* FindSuccessor() const;  // Null unless a handover is wanted and possible.
  void ContinueHandover();

  Context& context_;
  const Index inherited_;  // The last entry from earlier terms.
  std::vector<FollowerProgress> followers_;
  std::map<std::pair<int, Incarnation>, Invited> invited_;

  std::optional<Time> draining_since_;  // Set while new entries wait, before a handover.
  Time next_rebalance_ = {};
};

}  // namespace rowfleet::replication
