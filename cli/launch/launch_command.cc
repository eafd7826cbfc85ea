#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "cli/launch/job_plan.h"
#include "cli/launch/piped_process.h"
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
  // The first value of an option counts, so the user's come first.
  for (const std::string& option : flags.ssh_options) command.insert(command.end(), {"-o", option});
  for (const char* option : {"BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=15"}) {
    command.insert(command.end(), {"-o", option});
  }
  const std::string program = flags.remote_program.empty() ? own : flags.remote_program;
  const std::string quoted = absl::StrReplaceAll(program, {{"'", R"('\'')"}});
  command.insert(command.end(), {"--", plan.host, Cat("exec '", quoted, "' launch-agent")});
  return command;
}

class Launch {
 public:
  absl::Status Start(const HostPlan& plan, const LaunchFlags& flags) {
    constexpr size_t kLongestLine = 1 << 20;  // The agents cut theirs sooner.
    RF_ASSIGN_OR_RETURN(const std::vector<std::string> command, AgentCommand(plan, flags));
    RF_ASSIGN_OR_RETURN(PipedProcess agent,
                        PipedProcess::Start({command}, plan.orders.Encode(), kLongestLine));
    hosts_.push_back({plan.host, std::move(agent)});
    return absl::OkStatus();
  }

  void Fail(const HostReport& report) {
    if (!outcome_) outcome_ = report;
  }

  // Until the job has an outcome, and every host has cleaned up.
  HostReport Finish(const sigset_t& signals) {
    while (!outcome_) {
      if (Turn(signals)) Fail({128 + SIGINT, "interrupted"});
      if (!outcome_ && std::ranges::all_of(hosts_, &Host::is_done)) outcome_.emplace();
    }
    for (Host& host : hosts_) host.agent.CloseInput();
    const auto has_ended = [](const Host& host) { return host.agent.has_ended(); };
    // An agent goes on cleaning up even if it is no longer waited for.
    for (const Time deadline = After(std::chrono::minutes(1));
         !std::ranges::all_of(hosts_, has_ended) && Clock::now() < deadline;) {
      Turn(signals);
    }
    for (const Host& host : hosts_) {
      if (!has_ended(host)) LogWarning(host.name, " has not confirmed that its processes are gone");
    }
    return *outcome_;
  }

 private:
  struct Host {
    std::string name;
    PipedProcess agent;
    bool is_done = false;
  };

  // True if a signal has come.
  bool Turn(const sigset_t& signals) {
    std::vector<pollfd> watched;
    for (const Host& host : hosts_) host.agent.AddTo(watched);
    const bool is_signalled = PollOrSignal(watched, signals);
    for (Host& host : hosts_) {
      const std::optional<int> code =
          host.agent.Advance([&](int stream, std::string_view line) { Hear(host, stream, line); });
      if (code)
        Fail({std::max(*code, 1), Cat(host.name, ": its session has ended with code ", *code)});
    }
    return is_signalled;
  }

  void Hear(Host& host, int stream, std::string_view line) {
    if (const std::optional<HostReport> report = HostReport::FromLine(line)) {
      host.is_done = true;
      if (report->exit_code != 0) Fail({report->exit_code, Cat(host.name, ": ", report->message)});
    } else {
      // A line with no prefix is from ssh, or from a login script.
      WriteTo(stream, line.starts_with('[') ? std::string(line) : Cat("[", host.name, "] ", line));
    }
  }

  std::vector<Host> hosts_;
  std::optional<HostReport> outcome_;
};

}  // namespace

absl::StatusOr<int> RunLaunch(const ServeFlags& serve, const LaunchFlags& flags) {
  const sigset_t signals = BlockStopSignals();
  RF_ASSIGN_OR_RETURN(const std::vector<HostPlan> plans, PlanJob(serve, flags));
  Launch launch;
  for (const HostPlan& plan : plans) {
    const absl::Status status = launch.Start(plan, flags);
    if (status.ok()) continue;
    launch.Fail({1, Cat(plan.host, ": ", status.message())});
    break;
  }
  const HostReport outcome = launch.Finish(signals);
  if (outcome.exit_code != 0) WriteTo(STDERR_FILENO, Cat("rowfleet: ", outcome.message, "\n"));
  return outcome.exit_code;
}

}  // namespace rowfleet
