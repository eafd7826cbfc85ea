// The controller is the primary of partition 0, once the fleet is open. Beside holding a shard it
// owns the control state: the clients and their barriers (Sessions), the tables (Catalogue), and
// the decisions that the other partitions are told (ClusterStatePublisher). ControllerHost makes a
// Controller each time that this server becomes that primary.
//
// Threads: any thread may call it. One thread of its own broadcasts the cluster state, and another
// saves automatic checkpoints.
//
// Invariants: a Controller serves under one lease, and is of no use once IsOver(). The next one
// starts from partition 0's log. The groups' rendezvous is not replicated, and starts empty.
#pragma once

#include <memory>
#include <optional>

#include "base/periodic.h"
#include "server/control/catalogue.h"
#include "server/control/cluster_state_publisher.h"
#include "server/control/sessions.h"
#include "server/groups/group_rendezvous.h"

namespace rowfleet {

class Controller {
 public:
  // Starts from the control state in the context's replica. Gives UNAVAILABLE if the fleet has yet
  // to be opened. `own` describes this server.
  static absl::StatusOr<std::shared_ptr<Controller>> TakeOver(const ControllerContext& context,
                                                              const v1::ServerInfo& own);

  bool IsOver() const { return context_.IsOver(); }

  const Shard& shard() const { return context_.lease.shard(); }
  Sessions& sessions() { return sessions_; }
  ClusterStatePublisher& publisher() { return publisher_; }
  Catalogue& catalogue() { return catalogue_; }
  GroupRendezvous& rendezvous() { return rendezvous_; }

  // The fields that the controller adds to every group.
  v1::Lineup LineupTemplate() const;

 private:
  Controller(ControllerContext context, Membership membership, v1::DecisionsImage decisions);

  Duration Step();
  Duration SaveIfDue();

  const ControllerContext context_;
  Sessions sessions_;
  ClusterStatePublisher publisher_;
  Catalogue catalogue_;
  GroupRendezvous rendezvous_;

  // Only `thread_` uses these.
  FleetChannels peers_;
  LiveClients published_clients_;
  Time next_broadcast_;
  Time last_whole_ = Clock::now();
  std::string logged_error_;
  std::optional<Periodic> thread_;

  Time next_save_ = After(context_.server.options.checkpoint_every);  // Only `saver_` uses it.
  std::optional<Periodic> saver_;
};

}  // namespace rowfleet
