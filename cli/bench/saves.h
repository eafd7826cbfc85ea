#pragma once

#include "cli/bench/report.h"
#include "cli/commands.h"

namespace rowfleet {

// Saves a table of `rows` rows from a partition with a backup, while a client pushes to that table.
// The checkpoints go to the system's temporary folder, and are removed.
absl::StatusOr<BenchReport::Save> MeasureSave(const BenchFlags& flags, int64_t rows);

}  // namespace rowfleet
