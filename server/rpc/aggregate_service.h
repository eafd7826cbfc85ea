#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// Adds the route of Collective.Aggregate. `manager` must outlive `routes`.
void AddAggregateRoute(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
