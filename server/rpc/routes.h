// The gRPC services, as thin routes to the node and the leader.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/control/controller_host.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// Both outlive the routes.
Routes MakeRoutes(ReplicaManager& manager, const ControllerHost& controller_host);

}  // namespace rowfleet
