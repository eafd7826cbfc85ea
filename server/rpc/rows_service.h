// The Rows.Exchange service, which carries every pull, push and step that comes over the network.
// rows_stream.h puts the requests together, rows_reads.h serves the reads, and writes go through a
// ValidatedWrite to the PartitionReplica, and are answered by write_replies.h.
//
// Threads: a stream holds a thread only while it has work to do, or waits for a custom handler or
// for the graph to load.
//
// Invariants: replies leave in the order of the requests, and a read sees the earlier writes of its
// stream. A bad request gets an error reply, and the stream goes on. UNAVAILABLE ends the stream,
// and the client sends again on another.
#pragma once

#include "net/rpc/rpc_server.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// `manager` must outlive the routes.
void AddRowsRoute(Routes& routes, ReplicaManager& manager);

}  // namespace rowfleet
