#pragma once

#include "server/replica/partition_replica.h"
#include "server/rpc/rows_stream.h"

namespace rowfleet {

// Serves a read, a pull or a pooled pull, and gives the bytes of its rows. After an error it has
// not sent its last reply.
absl::StatusOr<size_t> ServeRead(const PrimaryLease& lease, const WaitLimit& limit,
                                 const ReceivedRequest& request, const ResolvedRows& target,
                                 ReplyWriter& replies);

}  // namespace rowfleet
