#include "absl/strings/str_replace.h"
#include "cli/launch/job_plan.h"
#include "cli/launch/launch.h"
#include "cli/launch/slurm_launch.h"
#include "cli/signals.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<std::string>> AgentCommand(const HostPlan& plan,
                                                      const LaunchFlags& flags) {
  RF_ASSIGN_OR_RETURN(const std::string own, OwnExecutable());
  if (plan.is_direct) return std::vector<std::string>{own, "launch-agent"};
  RF_ASSIGN_OR_RETURN(const std::string ssh, FindProgram("ssh", GetEnv("PATH").value_or("")));
  std::vector<std::string> command = {ssh, "-T"};
  if (!flags.ssh_config.empty()) command.insert(command.end(), {"-F", flags.ssh_config});
  // ssh uses the first value given for an option, so the user's options come first.
  for (const std::string& option : flags.ssh_options) command.insert(command.end(), {"-o", option});
  for (const char* option : {"BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=15"}) {
    command.insert(command.end(), {"-o", option});
  }
  const std::string program = flags.remote_program.empty() ? own : flags.remote_program;
  const std::string quoted = absl::StrReplaceAll(program, {{"'", R"('\'')"}});
  command.insert(command.end(), {"--", plan.host, Cat("exec '", quoted, "' launch-agent")});
  return command;
}

}  // namespace

absl::StatusOr<int> RunLaunch(const ServeFlags& serve, const LaunchFlags& flags) {
  if (!serve.fleet.names_a_fleet()) return LaunchUnderSlurm(serve, flags);
  const sigset_t signals = BlockStopSignals();
  RF_ASSIGN_OR_RETURN(const std::vector<HostPlan> plans, PlanJob(serve, flags, /*slurm=*/nullptr));
  Launch launch(signals);
  for (const HostPlan& plan : plans) launch.StartAgent(plan.host, AgentCommand(plan, flags));
  launch.Configure(plans);
  return launch.Finish().Print();
}

}  // namespace rowfleet
