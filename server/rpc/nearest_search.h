// Serving RowsRequest::OPERATION_NEAREST.
#pragma once

#include "server/replica/partition_replica.h"
#include "server/rpc/rows_stream.h"
#include "server/runtime/server_context.h"

namespace rowfleet {

// Searches on the server's pool, while pushes go on. Sends the replies, and gives the bytes of
// their rows. An error means that the last has not been sent.
absl::StatusOr<size_t> ServeNearest(const PrimaryLease& lease, const WaitLimit& limit,
                                    const ReceivedRequest& request, const ResolvedRows& target,
                                    ServerContext& server, ReplyWriter& replies);

}  // namespace rowfleet
