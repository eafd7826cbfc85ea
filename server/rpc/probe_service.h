#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// `manager` outlives the routes.
void AddProbeRoutes(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
