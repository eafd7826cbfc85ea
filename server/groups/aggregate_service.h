#pragma once

#include "net/rpc_server.h"
#include "server/node.h"

namespace rowfleet {

// Collective.Aggregate. `node` outlives the routes.
void AddAggregateRoute(Routes& routes, Node& node);

}  // namespace rowfleet
