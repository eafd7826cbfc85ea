// The handshake, which detects on first contact that two processes were given different fleets.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/v1/fleet.pb.h"

namespace rowfleet {

// The greeting of a caller that does not know the fleet, or does not claim to.
v1::Greeting PlainGreeting();

v1::Greeting MakeGreeting(const FleetConfig& config);

// FAILED_PRECONDITION, with the first difference, unless the caller's fleet is `config`.
absl::Status CheckGreeting(const v1::Greeting& greeting, const FleetConfig& config, int server_id);

// `info` as the caller can read it. One that knows only the rotated placement is shown the servers
// renumbered to fit that.
v1::ServerInfo ForCaller(const v1::Greeting& greeting, const FleetConfig& config,
                         v1::ServerInfo info);

// The error for two processes that place the copies differently.
absl::Status PlacementsDiffer(std::string_view spreads, std::string_view rotates);

}  // namespace rowfleet
