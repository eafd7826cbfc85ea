#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// Collective.Aggregate. `node` outlives the routes.
void AddAggregateRoute(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
