#pragma once

#include "cli/commands.h"

namespace rowfleet {

// Runs the job on the nodes of the Slurm allocation that this process is in, and requeues it if it
// was stopped for a time limit or a preemption. Returns the exit code.
absl::StatusOr<int> LaunchUnderSlurm(ServeFlags serve, const LaunchFlags& flags);

}  // namespace rowfleet
