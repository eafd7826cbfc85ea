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
//   1. Server 0 stores the first views, and tells the servers the generation.
//   2. The first primaries preload.
//   3. The backups join, as they would after a restart.
//   4. Server 0 opens the fleet, and the controller takes over.
class Bootstrapper {
 public:
  using StatusCallback = std::function<void(const absl::Status&)>;

  // `fleet` has the addresses that this server dials. `fleet` and `manager` must outlive this
  // object.
  Bootstrapper(ReplicaManager& manager, const FleetConfig& fleet, StatusCallback on_status);

  // Makes one attempt to form the fleet, and reports to the callback what it waits for. DATA_LOSS
  // there means that a running generation has lost partition 0. If the fleet can never form, this
  // server is shut down.
  void Try();

 private:
  absl::StatusOr<std::vector<v1::ServerInfo>> FindEmptyFleet();
  absl::Status OnLivingFleet(const v1::ServerInfo& holder, bool has_partition_zero);
  absl::Status FormFleet(const std::vector<v1::ServerInfo>& servers);
  absl::Status StoreFirstViews(const v1::Directive& directive);
  absl::Status Open(const PrimaryLease& lease, ClusterStatePublisher& publisher);

  // Sends the directive to every server. Gives an error while one is unreachable or, after
  // preloading, a backup is not in sync. ABORTED means that a server has restarted.
  absl::Status TellAll(const v1::Directive& directive);

  WaitLimit Limit() const { return manager_.Limit(kDirectiveTimeout); }

  ReplicaManager& manager_;
  ServerContext& server_;
  const FleetConfig& fleet_;
  const StatusCallback on_status_;
  const Time started_ = Clock::now();
  FleetChannels peers_;
};

}  // namespace rowfleet
