#pragma once

#include "net/rpc/rpc_server.h"

namespace rowfleet {

// gRPC's server reflection, of the services that `routes` has by now. gRPC's own would switch
// itself on for every server of a program that links it, and would not pass the door.
void AddReflectionRoutes(Routes& routes);

}  // namespace rowfleet
