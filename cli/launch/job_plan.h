#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/launch/agent_protocol.h"
#include "cli/launch/slurm_job.h"

namespace rowfleet {

inline constexpr int kDefaultMasterPort = 29500;

struct HostPlan {
  std::string host;
  bool is_direct;  // True for the launcher's own host, which needs no ssh.
  AgentConfig agent_config;
};

// Decides which processes run on each host, and with which environment variables. `slurm` is null
// unless the ip_config lists the nodes of that job.
absl::StatusOr<std::vector<HostPlan>> PlanJob(const ServeFlags& serve, const LaunchFlags& flags,
                                              const SlurmJob* slurm);

}  // namespace rowfleet
