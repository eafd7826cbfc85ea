#pragma once

#include <functional>
#include <map>
#include <vector>

#include "net/discovery/primary_resolver.h"
#include "net/rpc/fleet_channels.h"
#include "rowfleet/v1/state.pb.h"
#include "server/control/controller_context.h"

namespace rowfleet {

class Sessions;

// What has been decided about the fleet, and the directives that tell the partitions. Nobody is
// told anything that the next leader would not know. Thread-safe.
class ClusterStatePublisher {
 public:
  // `context` and `sessions` outlive it. While the fleet forms there are no sessions.
  ClusterStatePublisher(const ControllerContext& context, v1::DecisionsImage decisions,
                        Sessions* sessions);

  // Puts its directives above those of any earlier leader, and drops what that may have staged.
  absl::Status TakeOver();

  v1::DecisionsImage decisions() const;

  // One thread decides at a time. After an error the office is over.
  absl::Status Decide(const std::function<void(v1::DecisionsImage&)>& change);

  // Tells every partition. UNAVAILABLE if one did not hear; else DATA_LOSS if one is lost.
  absl::Status Broadcast(FleetChannels& peers);

  // Has every partition stage the change with this number.
  absl::Status Stage(FleetChannels& peers, uint64_t number, std::vector<v1::Change> parts);

  // A reply from each partition.
  absl::StatusOr<std::vector<v1::SavedShard>> SaveShards(FleetChannels& peers,
                                                         const v1::SaveShardRequest& request);

  // Tells every server to stop.
  void EndFleet(FleetChannels& peers, const absl::Status& reason);

  absl::StatusOr<v1::Directive> NextDirective();

  // The generation and the servers, as a session tells them.
  v1::SessionReply SessionInfo() const;

  // Of each partition's primary, when it was last heard. 0 if it is unknown.
  std::vector<double> bandwidths() const;

  PrimaryResolver& resolver() { return resolver_; }

 private:
  std::vector<int> Primaries() const;
  WaitLimit WhilePrimaries(const std::vector<int>& servers, Duration wait);
  absl::Status CheckHeard(int partition, const absl::StatusOr<v1::ServerInfo>& reply,
                          const v1::Directive& directive);

  const ControllerContext& context_;
  Sessions* const sessions_;
  PrimaryResolver resolver_;

  mutable Mutex mutex_;
  v1::DecisionsImage decisions_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Time> silent_since_ ABSL_GUARDED_BY(mutex_);  // By partition.
  std::vector<double> bandwidths_ ABSL_GUARDED_BY(mutex_);
  uint64_t directives_ ABSL_GUARDED_BY(mutex_) = 0;  // Those that this leader has made.
};

}  // namespace rowfleet
