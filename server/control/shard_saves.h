#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "server/control/cluster_state_publisher.h"

namespace rowfleet {

// The calls with which the controller has every primary save its shard. The first failure ends a
// wait, and the destructor cancels the calls. Used by one thread.
class ShardSaves {
 public:
  ShardSaves(const ControllerContext& context, ClusterStatePublisher& publisher,
             v1::SaveShardRequest request);

  // Waits until a change of the tables can no longer affect any primary's files. For a primary of
  // the first release, that is when it has written them.
  absl::Status AwaitSnapshots();

  // Gives the replies in the order of the partitions.
  absl::StatusOr<std::vector<v1::SavedShard>> AwaitFiles();

 private:
  struct Save {
    Save(int server_id, Channel dialled) : server(server_id), channel(std::move(dialled)) {}

    int server;
    Channel channel;
    v1::SavedShard reply;
    std::optional<Invocation> call;
    bool is_first_release = false;
  };

  // Advances the calls until each has succeeded, or has given a reply that is `enough`.
  absl::Status Await(const std::function<bool(const v1::SavedShard&)>& enough);

  const v1::SaveShardRequest request_;
  const Message* const parts_[1] = {&request_};
  WaitLimit limit_;
  Poller poller_;
  std::deque<Save> saves_;
};

}  // namespace rowfleet
