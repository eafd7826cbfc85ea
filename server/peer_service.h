// What other servers, and `rowfleet verify`, ask of a node's copy.
#pragma once

#include <vector>

#include "server/node.h"

namespace rowfleet {

// Serves one Replication.Link stream to its end.
absl::Status ServeLink(Node& node, ServerStream& stream);

absl::Status ServeStage(Node& node, const v1::Change& change);
absl::StatusOr<std::vector<v1::Checksums>> ServeVerify(Node& node,
                                                       const v1::VerifyRequest& request);

}  // namespace rowfleet
