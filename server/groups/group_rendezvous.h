#pragma once

#include <map>

#include "base/ids.h"
#include "base/mutex.h"
#include "net/rpc/typed_call.h"
#include "server/groups/matchmaker.h"
#include "server/storage/dedup_table.h"

namespace rowfleet {

// The controller's side of the Groups service. It wraps the Matchmaker with a lock, the clock and
// long polling, and keeps the farewells of nodes that have left their groups. Thread-safe. Nothing
// here is replicated: after a failover, the nodes that were waiting ask again.
class GroupRendezvous {
 public:
  // A Meet call, from Arrive() to Depart(). `request` must outlive it.
  struct Visit {
    const v1::MeetRequest& request;
    Time deadline;
    Time window_ends;
  };

  // `lineup_template` has the fields that the controller adds to every group.
  absl::StatusOr<Visit> Arrive(const v1::MeetRequest& request, const v1::Lineup& lineup_template);
  void Depart(const Visit& visit);

  // Gives the reply once the caller has a group or its `wait_ms` is over. Until then, ask again
  // when `waker` is woken, and at the earlier of the visit's two times.
  std::optional<absl::StatusOr<v1::MeetReply>> Poll(Visit& visit, const Waker& waker);

  // Reports the nodes whose clients are gone. It also stores the request's farewell or, if the
  // request has none, returns those stored.
  v1::CheckGroupReply CheckGroup(const v1::CheckGroupRequest& request,
                                 const LiveClients& live_clients);

 private:
  struct Farewells {
    std::map<int, v1::Farewell> by_node;
    Time until;
  };

  Mutex mutex_;
  WaitList undecided_ ABSL_GUARDED_BY(mutex_);
  Matchmaker matchmaker_ ABSL_GUARDED_BY(mutex_){RandomId()};
  std::map<uint64_t, Farewells> farewells_ ABSL_GUARDED_BY(mutex_);  // By group.
};

}  // namespace rowfleet
