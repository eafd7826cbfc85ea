// Serving the requests that ask a keyed table which keys it has.
#pragma once

#include "server/replica/partition_replica.h"
#include "server/rpc/rows_stream.h"

namespace rowfleet {

// Serves CONTAINS, COUNT_KEYS or SCAN, and gives the bytes of the replies' rows. An error means
// that no reply has been sent.
absl::StatusOr<size_t> ServeKeyRead(const PrimaryLease& lease, const WaitLimit& limit,
                                    const ReceivedRequest& request, const ResolvedRows& target,
                                    ReplyWriter& replies);

}  // namespace rowfleet
