// Peer.SaveShard and Peer.SaveSnapshot, with which the controller has each primary write its part
// of a checkpoint.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// `manager` must outlive the routes.
void AddSaveShardRoute(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
