// ClusterStatePublisher keeps the controller's decisions and tells the partitions of them. It sends
// directives: v1::Directive is the released message that carries the whole cluster state, such as
// the generation, the live clients and the outcome of the last change of the catalogue. A lost or
// repeated directive therefore does no harm.
//
// Threads: any thread may call it, with FleetChannels that no other thread is using.
//
// Invariants: a decision is in partition 0's log before anyone is told, so the next controller
// knows it. A directive with a higher version never has older state.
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

class ClusterStatePublisher {
 public:
  // `context` and `sessions` must outlive this object. `sessions` is null while the fleet forms.
  ClusterStatePublisher(const ControllerContext& context, v1::DecisionsImage decisions,
                        Sessions* sessions);

  // Raises the directives' version above any that an earlier controller used, and drops a change
  // which that controller may have staged.
  absl::Status TakeOver();

  v1::DecisionsImage decisions() const;

  // Calls `read`, which must be brief, on the decisions without copying them.
  void Inspect(const std::function<void(const v1::DecisionsImage&)>& read) const;

  // Whether every partition is known to have applied the change that created this table, and
  // has answered the last directive.
  bool IsKnownEverywhere(TableId table) const;

  // Applies `change` to the decisions, and replicates the result. After an error this server is no
  // longer the controller.
  absl::Status Decide(const std::function<void(v1::DecisionsImage&)>& change);

  // Sends a directive to every primary. Gives UNAVAILABLE if one did not apply it, and otherwise
  // DATA_LOSS if a partition is lost.
  absl::Status Broadcast(FleetChannels& peers);

  // Has every partition stage the change with this number.
  absl::Status Stage(FleetChannels& peers, uint64_t number, std::vector<v1::Change> parts);

  // Tells every server to stop.
  void EndFleet(FleetChannels& peers, const absl::Status& reason);

  absl::StatusOr<v1::Directive> NextDirective();

  // The generation and the servers, which every reply on a client's session carries.
  v1::SessionReply SessionInfo() const;

  // The bandwidth that each partition's primary last reported, or 0 if it is unknown.
  std::vector<double> bandwidths() const;

  PrimaryResolver& resolver() { return resolver_; }

  // Each partition's primary, and a wait that also ends once one of `servers` has been replaced.
  std::vector<int> Primaries() const;
  WaitLimit WhilePrimaries(const std::vector<int>& servers, Duration wait);

 private:
  absl::Status CheckHeard(int partition, const absl::StatusOr<v1::ServerInfo>& reply,
                          const v1::Directive& directive);

  const ControllerContext& context_;
  Sessions* const sessions_;
  PrimaryResolver resolver_;

  Mutex decide_mutex_;  // Held while a decision is replicated. Taken before mutex_.
  mutable Mutex mutex_;
  v1::DecisionsImage decisions_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Time> silent_since_ ABSL_GUARDED_BY(mutex_);  // By partition.
  std::vector<double> bandwidths_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_published_table_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t directives_ ABSL_GUARDED_BY(mutex_) = 0;  // How many this controller has made.
};

}  // namespace rowfleet
