#include <algorithm>

#include "absl/strings/str_replace.h"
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

class Launch {
 public:
  explicit Launch(const sigset_t& signals) : signals_(signals) {}

  absl::Status Start(const HostPlan& plan, const LaunchFlags& flags) {
    constexpr size_t kLongestLine = 1 << 20;  // Agents split lines at a lower limit.
    RF_ASSIGN_OR_RETURN(const std::vector<std::string> command, AgentCommand(plan, flags));
    RF_ASSIGN_OR_RETURN(PipedProcess agent,
                        PipedProcess::Start({command}, plan.agent_config.Encode(), kLongestLine));
    hosts_.push_back({plan.host, std::move(agent)});
    return absl::OkStatus();
  }

  // Records the job's outcome, unless it already has one.
  void Settle(const HostReport& report) {
    if (!outcome_) outcome_ = report;
  }

  // Waits until the job has an outcome and every host has cleaned up. Returns the exit code.
  int Finish() {
    while (!outcome_ && !std::ranges::all_of(hosts_, &Host::has_no_trainers)) Turn();
    Settle({});
    next_beat_ = {};
    AwaitAll(&Host::has_no_trainers);
    for (Host& host : hosts_) host.agent.CloseInput();
    AwaitAll(&Host::has_ended);  // An agent goes on cleaning up even if it is no longer waited for.
    for (const Host& host : hosts_) {
      if (!host.has_ended)
        Write(STDERR_FILENO,
              Cat("rowfleet: ", host.name, " has not confirmed that its processes are gone\n"));
    }
    if (outcome_->exit_code != 0) Write(STDERR_FILENO, Cat("rowfleet: ", outcome_->message, "\n"));
    return outcome_->exit_code;
  }

 private:
  struct Host {
    std::string name;
    PipedProcess agent;
    bool has_no_trainers = false;
    bool has_ended = false;
  };

  void AwaitAll(bool Host::*fact) {
    const Time deadline = After(std::chrono::seconds(40));
    while (!std::ranges::all_of(hosts_, fact) && Clock::now() < deadline) Turn();
  }

  // Checks for signals and sends the heartbeats. It is also called while the output is blocked.
  void Beat() {
    if (const std::optional<int> signal = TakeSignal(signals_)) {
      is_signalled_ = true;
      Settle({128 + *signal, "interrupted"});
    }
    if (Clock::now() < next_beat_) return;
    next_beat_ = After(Duration(outcome_ ? 100 : 1000));
    for (Host& host : hosts_) host.agent.Nudge(outcome_ ? kStopTrainersBeat : kGoOnBeat);
  }

  void Write(int stream, std::string_view text) {
    WriteTo(stream, text, [this] {
      Beat();
      return is_signalled_;
    });
  }

  void Turn() {
    Beat();
    std::vector<pollfd> watched;
    for (const Host& host : hosts_) host.agent.AddTo(watched);
    PollBriefly(watched);
    for (Host& host : hosts_) {
      const std::optional<int> code =
          host.agent.Advance([&](int stream, std::string_view line) { Hear(host, stream, line); });
      if (!code) continue;
      host.has_no_trainers = host.has_ended = true;
      Settle({std::max(*code, 1), Cat(host.name, ": its session has ended with code ", *code)});
    }
  }

  void Hear(Host& host, int stream, std::string_view line) {
    const std::optional<HostReport> report = HostReport::FromLine(line);
    if (!report) {
      // A line with no prefix is from ssh, or from a login script.
      Write(stream, line.starts_with('[') ? std::string(line) : Cat("[", host.name, "] ", line));
    } else if (report->exit_code == 0) {
      host.has_no_trainers = true;
    } else {
      Settle({report->exit_code, Cat(host.name, ": ", report->message)});
    }
  }

  const sigset_t& signals_;
  std::vector<Host> hosts_;
  std::optional<HostReport> outcome_;
  Time next_beat_ = {};
  bool is_signalled_ = false;
};

}  // namespace

absl::StatusOr<int> RunLaunch(const ServeFlags& serve, const LaunchFlags& flags) {
  const sigset_t signals = BlockStopSignals();
  RF_ASSIGN_OR_RETURN(const std::vector<HostPlan> plans, PlanJob(serve, flags));
  Launch launch(signals);
  for (const HostPlan& plan : plans) {
    const absl::Status status = launch.Start(plan, flags);
    if (status.ok()) continue;
    launch.Settle({1, Cat(plan.host, ": ", status.message())});
    break;
  }
  return launch.Finish();
}

}  // namespace rowfleet
