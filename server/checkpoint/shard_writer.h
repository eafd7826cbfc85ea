// A server's part in saving a checkpoint.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

void AddSaveShardRoute(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
