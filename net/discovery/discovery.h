// Learning about a fleet from any one of its servers.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "net/security/credentials.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

// Asks `server` once. UNAVAILABLE if it gives no answer in time.
absl::StatusOr<FleetConfig> DiscoverFleet(const Address& server, const Credentials& credentials,
                                          Time deadline);

// The fleet of an ip_config, with all its copies and their placement. It tries a few machines once
// each, in turn, and is UNAVAILABLE if none answers within `patience`.
absl::StatusOr<FleetConfig> DiscoverCopies(const FleetConfig& machines,
                                           const Credentials& credentials, Duration patience,
                                           Time deadline = Time::max());

// The time since the server last made progress in a save for which pushes wait, as they do only in
// the first release. nullopt if it never has, or does not answer quickly.
std::optional<Duration> TimeSinceSaving(const Address& server, const Credentials& credentials,
                                        Duration patience);

}  // namespace rowfleet
