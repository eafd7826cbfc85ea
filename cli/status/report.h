// What `rowfleet status` prints. Its text is made from its JSON, so the two agree.
#pragma once

#include <string>

#include "cli/fleet_snapshot.h"
#include "cli/json_output.h"

namespace rowfleet {

// Returns the report's "servers" and "tables".
absl::StatusOr<Json> DescribeFleet(const FleetSnapshot& snapshot);

// Formats the report's "servers" and "tables", and its "traffic", "barriers" and "checkpoints" if
// it has them.
std::string FormatReport(const Json& report, const FleetSnapshot& snapshot);

}  // namespace rowfleet
