#pragma once

#include <string_view>

namespace rowfleet {

// Ends this process's TCP connections to `peer` that are full, and have stopped sending. `peer` is
// gRPC's name for it, such as "ipv4:10.0.0.1:4000".
//
// gRPC neither drops a write that it has begun nor closes its connection before the write ends, and
// it does not say which socket a call uses. Another call that is stuck behind the same peer may
// lose its connection too, and tries again as after any cut.
void CutStalledConnections(std::string_view peer);

}  // namespace rowfleet
