// The view store of a fleet that has no etcd: one process, with a synced file.
#pragma once

#include <memory>
#include <string>

#include "net/rpc/rpc_server.h"

namespace rowfleet {

// Loads the state in `state_path`, if there is any, and serves until the result is destroyed. No
// other coordinator can use that file meanwhile.
absl::StatusOr<std::unique_ptr<RpcServer>> StartCoordinator(const RpcServer::Options& options,
                                                            const std::string& state_path);

// Deletes the state file and its lock file. Call it only once no fleet needs them.
void RemoveCoordinatorState(const std::string& state_path);

}  // namespace rowfleet
