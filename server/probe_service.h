#pragma once

#include "net/rpc_server.h"
#include "server/node.h"

namespace rowfleet {

// `node` outlives the routes.
void AddProbeRoutes(Routes& routes, Node& node);

}  // namespace rowfleet
