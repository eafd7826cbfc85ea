#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/launch/agent_protocol.h"

namespace rowfleet {

struct HostPlan {
  std::string host;
  bool is_direct;  // It is this one, and needs no ssh.
  AgentConfig agent_config;
};

// What runs on each host, and with which variables.
absl::StatusOr<std::vector<HostPlan>> PlanJob(const ServeFlags& serve, const LaunchFlags& flags);

}  // namespace rowfleet
