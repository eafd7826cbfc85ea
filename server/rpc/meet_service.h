// Groups.Meet, in which a node waits for the others of its group.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/control/controller_host.h"

namespace rowfleet {

// `controller_host` must outlive the routes.
void AddMeetRoute(Routes& routes, const ControllerHost& controller_host);

}  // namespace rowfleet
