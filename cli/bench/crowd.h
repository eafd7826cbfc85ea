#pragma once

#include "cli/bench/report.h"
#include "cli/commands.h"

namespace rowfleet {

// Has `flags.clients` processes push to one partition without pause, and kills its primary. Fails
// unless every push has counted exactly once. This process must have no other thread yet.
absl::StatusOr<BenchReport> MeasureCrowd(const BenchFlags& flags);

}  // namespace rowfleet
