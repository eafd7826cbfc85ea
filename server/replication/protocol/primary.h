#pragma once

#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/replication/protocol/follower_progress.h"

namespace rowfleet::replication {

// Numbers entries, commits those that every needed follower holds, and changes the view as
// followers fail and join.
class Primary {
 public:
  // `context` outlives it. Its view has just made this copy the primary.
  explicit Primary(Context& context);

  // See Replica for these.
  absl::StatusOr<Index> Propose(PayloadPtr payload, Limits limits);
  Time ReadLease() const;
  void Tick();
  void OnCaptured(Index index, PayloadPtr piece, bool last);
  void OnDisconnected(const ReplicaId& member);
  void OnFault();
  std::map<int, uint64_t> Lags() const;

  void OnAck(const ReplicaId& from, const Ack& ack);
  void OnJoin(const ReplicaId& from);
  void OnViewChanged();  // By this primary.
  void OnStoreAnswer();

  // Does all that has become possible. Call it after each of the above.
  void Advance();

 private:
  struct Invited {
    uint32_t attempt = 0;  // The latest. None is invited twice.
    Time not_before = {};  // For one that has held up writes, or has resigned.
  };

  FollowerProgress* Find(const ReplicaId& member);
  void Copy(FollowerProgress& joiner);
  std::optional<View> NextView() const;
  bool MayAdmit(const FollowerProgress& joiner) const;
  void Commit();
  void Release();

  Context& context_;
  const Index inherited_;  // The last entry of earlier reigns.
  std::vector<FollowerProgress> followers_;
  std::map<std::pair<int, Incarnation>, Invited> invited_;
};

}  // namespace rowfleet::replication
