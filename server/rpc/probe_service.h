#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// Adds the RPCs that measure the links between servers. `manager` must outlive the routes.
void AddProbeRoutes(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
