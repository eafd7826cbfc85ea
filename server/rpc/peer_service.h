// The RPCs that other servers, and `rowfleet verify`, make to this server's replica.
#pragma once

#include <vector>

#include "server/replica/replica_manager.h"

namespace rowfleet {

// Serves Replication.Link. `manager` must outlive the routes.
void AddLinkRoute(Routes& routes, ReplicaManager& manager);

absl::Status ServeStage(ReplicaManager& manager, const v1::Change& change);
absl::StatusOr<std::vector<v1::Checksums>> ServeVerify(ReplicaManager& manager,
                                                       const v1::VerifyRequest& request);

}  // namespace rowfleet
