// What `rowfleet status` prints. Its text is made from its JSON, so the two agree.
#pragma once

#include <string>

#include "cli/fleet_snapshot.h"
#include "cli/json_output.h"
#include "cli/status/activity.h"

namespace rowfleet {

// Returns the report's "servers", "tables" and "keyed_tables".
absl::StatusOr<Json> DescribeFleet(const FleetSnapshot& snapshot, const Activity& activity);

// Formats those, and the report's "traffic", "barriers" and "checkpoints" if it has them.
std::string FormatReport(const Json& report, const FleetSnapshot& snapshot);

}  // namespace rowfleet
