// The table of a server's RPCs. A route is thin: it decodes a request and calls the ReplicaManager
// or the Controller. Routes run on many threads at once.
//
// To add an RPC:
// 1. Declare it and its messages in protos/.
// 2. Give it a Method constant in net/wire/protocol.h.
// 3. In routes.cc, call AddRoute() if any server answers it, or AddControlRoute() if the
//    controller does. The latter checks the request's generation, and replicates the
//    membership before it replies. A stream is assigned to `routes[path]` directly. If every
//    client may be waiting in it at once, write it as a Reactor, which holds no thread meanwhile.
// 4. If it is the fleet's own work and not a client's, see Admission::IsClientCall().
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/control/controller_host.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// `manager` and `controller_host` must outlive the routes.
Routes MakeRoutes(ReplicaManager& manager, const ControllerHost& controller_host);

}  // namespace rowfleet
