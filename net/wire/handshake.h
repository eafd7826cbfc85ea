// The handshake, which detects on first contact that two processes were given different fleets.
#pragma once

#include "absl/status/status.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/v1/fleet.pb.h"

namespace rowfleet {

// The greeting of a caller that does not know the fleet, or does not claim to.
v1::Greeting PlainGreeting();

v1::Greeting MakeGreeting(const FleetConfig& config);

// FAILED_PRECONDITION, with the first difference, unless the caller's fleet is `config`.
absl::Status CheckGreeting(const v1::Greeting& greeting, const FleetConfig& config, int server_id);

}  // namespace rowfleet
