// Control.Session: a client's joining, its heartbeats and its leaving.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/control/controller_host.h"

namespace rowfleet {

// `manager` and `controller_host` must outlive the routes.
void AddSessionRoute(Routes& routes, ReplicaManager& manager,
                     const ControllerHost& controller_host);

}  // namespace rowfleet
