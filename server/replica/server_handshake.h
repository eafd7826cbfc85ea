// The handshake between two servers. Beside the ip_config, which net/wire/handshake.h checks, they
// must agree on the options that affect replication and security.
#pragma once

#include "absl/status/status.h"
#include "rowfleet/v1/fleet.pb.h"
#include "server/runtime/server_context.h"

namespace rowfleet {

v1::Greeting MakeServerGreeting(const ServerContext& server);

// FAILED_PRECONDITION names the first flag that differs. A client's greeting always passes.
absl::Status CheckServerGreeting(const v1::Greeting& greeting, const ServerOptions& options);

}  // namespace rowfleet
