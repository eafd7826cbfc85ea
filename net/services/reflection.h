#pragma once

#include "net/rpc/rpc_server.h"

namespace rowfleet {

// Adds gRPC's server reflection for the services that `routes` has so far. gRPC's own would switch
// itself on for every server of a program that links it, and would bypass the Authenticator.
void AddReflectionRoutes(Routes& routes);

}  // namespace rowfleet
