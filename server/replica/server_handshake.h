// The handshake between two servers. Beside the ip_config, which net/wire/handshake.h checks, they
// must agree on the options that affect replication and security, and on where the copies are.
#pragma once

#include "absl/status/status.h"
#include "rowfleet/v1/fleet.pb.h"
#include "rowfleet/v1/peer.pb.h"
#include "server/runtime/server_context.h"

namespace rowfleet {

v1::Greeting MakeServerGreeting(const ServerContext& server);

// FAILED_PRECONDITION names the first flag that differs. A client's greeting always passes.
absl::Status CheckServerGreeting(const v1::Greeting& greeting, const ServerOptions& options);

// The fleet of a server that is starting, with its placement of the copies. If the ip_config allows
// a better placement than the rotated one, this asks some of the other servers, for up to two
// seconds, and takes on theirs.
FleetConfig ChoosePlacement(const ServerOptions& options, const Credentials& credentials);

// FAILED_PRECONDITION unless the directive's generation has this server's placement.
absl::Status CheckPlacementOf(const v1::Directive& directive, const ServerOptions& options);

}  // namespace rowfleet
