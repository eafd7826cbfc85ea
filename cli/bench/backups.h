#pragma once

#include <string>

#include "cli/bench/report.h"
#include "cli/commands.h"

namespace rowfleet {

// Compares a partition that has a backup with one that has none, and then times failovers,
// handovers, rejoins and a save.
absl::StatusOr<BenchReport> MeasureBackups(const BenchFlags& flags);

}  // namespace rowfleet
