// The RPCs on the graph's structure: clients' queries, and the sharing of an index among copies.
#pragma once

#include "server/replica/replica_manager.h"
#include "server/rpc/rows_stream.h"

namespace rowfleet {

// Serves an OPERATION_GRAPH. After an error the caller sends the last reply.
absl::Status ServeGraphQuery(ReplicaManager& manager, const PrimaryLease& lease,
                             const WaitLimit& limit, const ReceivedRequest& request,
                             ReplyWriter& replies);

absl::Status ServeShareGraph(ReplicaManager& manager, ServerStream& stream);

}  // namespace rowfleet
