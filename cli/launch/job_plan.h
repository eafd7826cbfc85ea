#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/launch/agent_protocol.h"

namespace rowfleet {

struct HostPlan {
  std::string host;
  bool is_direct;  // True for the launcher's own host, which needs no ssh.
  AgentConfig agent_config;
};

// Decides which processes run on each host, and with which environment variables.
absl::StatusOr<std::vector<HostPlan>> PlanJob(const ServeFlags& serve, const LaunchFlags& flags);

}  // namespace rowfleet
