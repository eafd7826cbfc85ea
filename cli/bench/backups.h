#pragma once

#include <string>

#include "cli/bench/report.h"
#include "cli/commands.h"

namespace rowfleet {

// One partition with a backup beside one with none, and then its failovers and rejoins.
absl::StatusOr<BenchReport> MeasureBackups(const BenchFlags& flags);

}  // namespace rowfleet
