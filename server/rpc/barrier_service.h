// Control.Barrier, and Control.Barriers, which is the same on a stream that stays open.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/control/controller_host.h"

namespace rowfleet {

// `controller_host` must outlive the routes.
void AddBarrierRoutes(Routes& routes, const ControllerHost& controller_host);

}  // namespace rowfleet
