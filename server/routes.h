// The gRPC services, as thin routes to the node and the leader.
#pragma once

#include "net/rpc_server.h"
#include "server/leadership.h"
#include "server/node.h"

namespace rowfleet {

// Both outlive the routes.
Routes MakeRoutes(Node& node, const Leadership& leadership);

}  // namespace rowfleet
