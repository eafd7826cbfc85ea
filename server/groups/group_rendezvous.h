#pragma once

#include <map>

#include "base/ids.h"
#include "base/mutex.h"
#include "net/rpc/typed_call.h"
#include "server/groups/matchmaker.h"
#include "server/storage/dedup_table.h"

namespace rowfleet {

// The Groups service: the matchmaker, with the lock, the clock and the waiting that its calls need,
// and the farewells of groups. Thread-safe.
class GroupRendezvous {
 public:
  // `lineup_template` has what the fleet adds to a lineup. `limit` ends the wait early, with its
  // error.
  absl::StatusOr<v1::MeetReply> Meet(const v1::MeetRequest& request,
                                     const v1::Lineup& lineup_template, const WaitLimit& limit);

  v1::CheckGroupReply CheckGroup(const v1::CheckGroupRequest& request,
                                 const LiveClients& live_clients);

 private:
  struct Farewells {
    std::map<int, v1::Farewell> by_node;
    Time until;
  };

  Mutex mutex_;
  CondVar decided_;
  Matchmaker matchmaker_ ABSL_GUARDED_BY(mutex_){RandomId()};
  std::map<uint64_t, Farewells> farewells_ ABSL_GUARDED_BY(mutex_);  // By group.
};

}  // namespace rowfleet
