// A server's part in saving a checkpoint.
#pragma once

#include "net/rpc_server.h"
#include "server/node.h"

namespace rowfleet {

void AddSaveShardRoute(Routes& routes, Node& node);

}  // namespace rowfleet
