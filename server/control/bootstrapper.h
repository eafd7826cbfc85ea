#pragma once

#include <functional>
#include <vector>

#include "net/rpc/fleet_channels.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

class ClusterStatePublisher;

// How server 0 begins a generation, once all servers are up and none holds anything. Used by one
// thread at a time.
//
//   1. It stores the first views, and tells the servers the generation.
//   2. The first primaries preload.
//   3. The backups join, as they would after a restart.
//   4. It opens the fleet, and leaves it to the leader.
class Bootstrapper {
 public:
  using OnObstacle = std::function<void(const absl::Status&)>;

  // `fleet` is as this server dials it. It and `manager` outlive it.
  Bootstrapper(ReplicaManager& manager, const FleetConfig& fleet, OnObstacle on_obstacle);

  // If the fleet can never form, it ends this server. After DATA_LOSS a generation lives on that
  // has lost partition 0.
  void Try();

 private:
  absl::StatusOr<std::vector<v1::ServerInfo>> FindEmptyFleet();
  absl::Status OnLivingFleet(const v1::ServerInfo& holder, bool has_partition_zero);
  absl::Status FormFleet(const std::vector<v1::ServerInfo>& servers);
  absl::Status StoreFirstViews(const v1::Directive& directive);
  absl::Status Open(const PrimaryLease& lease, ClusterStatePublisher& publisher);

  // Gives what keeps a backup from being in sync, if anything does. ABORTED if a server has left.
  absl::Status TellAll(const v1::Directive& directive);

  WaitLimit Limit() const { return manager_.Limit(kDirectiveTimeout); }

  ReplicaManager& manager_;
  ServerContext& server_;
  const FleetConfig& fleet_;
  const OnObstacle on_obstacle_;
  const Time started_ = Clock::now();
  FleetChannels peers_;
};

}  // namespace rowfleet
