#pragma once

#include "absl/status/status.h"
#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// Serves one Rows.Exchange stream to its end.
absl::Status ServeRows(ReplicaManager& manager, ServerStream& stream);

}  // namespace rowfleet
