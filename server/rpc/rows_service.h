// The Rows.Exchange service, which carries every pull, push and step that comes over the network.
// rows_stream.h reads the requests, rows_reads.h serves the reads, and writes go through a
// ValidatedWrite to the PartitionReplica.
//
// Threads: each stream is served on a thread of its own. With backups, a second thread sends the
// replies to its writes (see ordered_reply_queue.h).
//
// Invariants: replies leave in the order of the requests, and a read sees the earlier writes of its
// stream. A bad request gets an error reply, and the stream goes on. UNAVAILABLE ends the stream,
// and the client sends again on another.
#pragma once

#include "absl/status/status.h"
#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// Serves one Rows.Exchange stream to its end.
absl::Status ServeRows(ReplicaManager& manager, ServerStream& stream);

}  // namespace rowfleet
