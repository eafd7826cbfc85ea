// The agent of `rowfleet launch`, which starts and stops one host's processes.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/launch/agent_protocol.h"
#include "cli/launch/node_resources.h"
#include "cli/launch/piped_process.h"
#include "cli/signals.h"

namespace rowfleet {
namespace {

// The agent's end of its connection to the launcher.
class Launcher {
 public:
  Launcher(const sigset_t& signals, const AgentFlags& flags)
      : signals_(signals), under_slurm_(flags.under_slurm) {}

  // Returns nullopt if the launcher goes away before it has sent the config.
  absl::StatusOr<std::optional<AgentConfig>> AwaitConfig() {
    std::string bytes;
    for (std::vector<pollfd> input = {{STDIN_FILENO, POLLIN}}; !is_gone_;) {
      PollBriefly(input);
      bytes += Read();
      ReportSignal();
      RF_ASSIGN_OR_RETURN(std::optional<AgentConfig> agent_config, AgentConfig::Decode(bytes));
      if (agent_config) return agent_config;
    }
    return std::nullopt;
  }

  void Listen() { stops_trainers_ |= Read().find(kStopTrainersBeat) != std::string::npos; }

  void Write(int stream, std::string_view text) {
    WriteTo(stream, text, [this] {
      Listen();
      return is_gone_;
    });
  }

  // Passes on a signal first, so that the launcher knows why whatever follows has happened.
  void Report(const HostReport& report) {
    ReportSignal();
    Write(STDOUT_FILENO, report.ToLine());
  }

  void ReportSignal() {
    TakeSignals();
    if (!slurm_signal_ || std::exchange(has_reported_signal_, true)) return;
    Write(STDOUT_FILENO, HostReport{HostReport::kSignalled, *slurm_signal_}.ToLine());
  }

  bool is_gone() const { return is_gone_; }
  bool stops_trainers() const { return stops_trainers_ || slurm_signal_ || is_gone_; }

 private:
  std::string Read() {
    constexpr Duration kLongestSilence = std::chrono::minutes(2);
    std::string bytes;
    if (pollfd input{STDIN_FILENO, POLLIN}; !is_gone_ && poll(&input, 1, 0) > 0) {
      bytes.resize(1 << 16);
      bytes.resize(std::max<ssize_t>(read(STDIN_FILENO, bytes.data(), bytes.size()), 0));
      is_gone_ = bytes.empty();
      heard_ = Clock::now();
    }
    TakeSignals();
    // Slurm may suspend a job for any time, and ends the job itself if the launcher is lost.
    is_gone_ |= !under_slurm_ && Clock::now() - heard_ > kLongestSilence;
    return bytes;
  }

  // A signal from Slurm reaches all hosts, whose trainers then need these servers in order to save.
  void TakeSignals() {
    const std::optional<int> signal = TakeSignal(signals_);
    is_gone_ |= signal && !under_slurm_;
    if (under_slurm_ && !slurm_signal_) slurm_signal_ = signal;
  }

  const sigset_t& signals_;
  const bool under_slurm_;
  std::optional<int> slurm_signal_;
  bool has_reported_signal_ = false;
  Time heard_ = Clock::now();
  bool stops_trainers_ = false;
  bool is_gone_ = false;
};

std::vector<pid_t> OwnChildren() {
  std::vector<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const std::optional<int64_t> pid = ParseInteger(entry->path().filename().string());
    if (!pid) continue;
    // In /proc/PID/stat, the program's name is followed by its state and its parent's pid.
    const std::string stat = ReadFile(Cat("/proc/", *pid, "/stat")).value_or("");
    const size_t parent = std::min(stat.rfind(") "), stat.size()) + 4;
    if (parent < stat.size() &&
        std::string_view(stat).substr(parent).starts_with(Cat(getpid(), " "))) {
      children.push_back(static_cast<pid_t>(*pid));
    }
  }
  return children;
}

// The agent is a subreaper, so orphans of its processes become its children, even if they are in
// another POSIX session.
void KillDescendants() {
  const Time deadline = After(std::chrono::seconds(10));
  for (auto left = OwnChildren(); !left.empty() && Clock::now() < deadline; left = OwnChildren()) {
    for (const pid_t child : left) kill(child, SIGKILL);
    std::this_thread::sleep_for(Duration(5));
    for (const pid_t child : left) waitpid(child, nullptr, WNOHANG);
  }
}

class Agent {
 public:
  Agent(Launcher& launcher, int servers_stop_signal)
      : launcher_(launcher), servers_stop_signal_(servers_stop_signal) {}

  void Run(AgentConfig agent_config) {
    stop_timeout_ = agent_config.stop_timeout;
    if (const absl::Status status = StartAll(std::move(agent_config)); !status.ok())
      Fail(1, MessageOf(status));
    while (!launcher_.stops_trainers() && !HaveEnded(Role::kTrainer)) Turn();
    Stop(Role::kWait, SIGKILL);
    Stop(Role::kTrainer, SIGTERM);
    if (!launcher_.is_gone()) launcher_.Report({HostReport::kNoTrainers});
    while (!launcher_.is_gone()) Turn();
    Stop(Role::kServers, servers_stop_signal_);
    children_.clear();
    KillDescendants();
  }

 private:
  enum class Role { kServers, kWait, kTrainer };

  struct Child {
    Role role;
    std::string name;
    PipedProcess process;
  };

  bool HaveEnded(Role role) const {
    return std::ranges::all_of(children_, [role](const Child& one) {
      return one.role != role || one.process.has_ended();
    });
  }

  absl::Status StartAll(AgentConfig agent_config) {
    if (chdir(agent_config.folder.c_str()) != 0)
      return ErrnoError("cannot enter ", Quote(agent_config.folder));
    if (const std::string& file = agent_config.shared_file;
        !file.empty() && access(file.c_str(), R_OK) != 0) {
      return ErrnoError("all nodes must share the folder of ", Quote(file),
                        ", but this one cannot read that file");
    }
    for (AgentConfig::Process& trainer : agent_config.trainers)
      RF_RETURN_IF_ERROR(FindCommand(trainer));
    RF_ASSIGN_OR_RETURN(const std::string program, OwnExecutable());
    for (AgentConfig::Process* own : {&agent_config.servers, &agent_config.wait})
      own->command.insert(own->command.begin(), program);
    RF_RETURN_IF_ERROR(Start(Role::kServers, agent_config.servers));
    RF_RETURN_IF_ERROR(Start(Role::kWait, agent_config.wait));
    while (!launcher_.stops_trainers() && !HaveEnded(Role::kWait)) Turn();
    if (launcher_.stops_trainers() || has_failed_) return absl::OkStatus();
    for (const AgentConfig::Process& trainer : agent_config.trainers)
      RF_RETURN_IF_ERROR(Start(Role::kTrainer, trainer));
    launcher_.Report({HostReport::kTraining});
    return absl::OkStatus();
  }

  static absl::Status FindCommand(AgentConfig::Process& spec) {
    if (spec.command.empty()) return InvalidArgument(spec.name, " has no command");
    std::string path = GetEnv("PATH").value_or("/usr/bin:/bin");
    for (const std::string& variable : spec.environment) {
      if (variable.starts_with("PATH=")) path = variable.substr(variable.find('=') + 1);
    }
    RF_ASSIGN_OR_RETURN(spec.command[0], FindProgram(spec.command[0], path));
    return absl::OkStatus();
  }

  absl::Status Start(Role role, const AgentConfig::Process& spec) {
    constexpr size_t kLongestLine = 64 << 10;
    RF_ASSIGN_OR_RETURN(PipedProcess process,
                        PipedProcess::Start({spec.command, spec.environment}, kLongestLine));
    process.CloseInput();
    children_.push_back({role, spec.name, std::move(process)});
    return absl::OkStatus();
  }

  void Turn() {
    std::vector<pollfd> watched = {{launcher_.is_gone() ? -1 : STDIN_FILENO, POLLIN}};
    for (const Child& child : children_) child.process.AddTo(watched);
    PollBriefly(watched);
    launcher_.Listen();
    launcher_.ReportSignal();
    for (Child& child : children_) {
      const std::optional<int> code = child.process.Advance([&](int stream, std::string_view line) {
        if (child.role == Role::kWait && stream == STDOUT_FILENO) return;
        launcher_.Write(stream, Cat("[", child.name, "] ", line));
      });
      if (code.value_or(0) != 0) Fail(*code, Cat(child.name, " has ended with code ", *code));
    }
    ReapOrphans();
  }

  void ReapOrphans() const {
    while (true) {
      siginfo_t ended{};
      if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) return;
      const auto is_it = [&](const Child& own) {
        return !own.process.has_ended() && own.process.pid() == ended.si_pid;
      };
      if (std::ranges::any_of(children_, is_it)) return;
      waitpid(ended.si_pid, nullptr, 0);
    }
  }

  void Fail(int code, const std::string& message) {
    if (launcher_.stops_trainers() || std::exchange(has_failed_, true)) return;
    launcher_.Report({HostReport::kFailed, code, message});
  }

  void Stop(Role role, int signal) {
    SignalAndWait(role, signal, stop_timeout_);
    for (const Child& child : children_) {
      if (child.role != role || child.process.has_ended()) continue;
      launcher_.Write(STDERR_FILENO,
                      Cat("[", child.name, "] rowfleet: killed, ", FormatDuration(stop_timeout_),
                          " after the request to stop; a save may need a longer --stop-timeout\n"));
    }
    SignalAndWait(role, SIGKILL, std::chrono::seconds(1));
  }

  void SignalAndWait(Role role, int signal, Duration patience) {
    for (const Child& child : children_) {
      if (child.role == role) child.process.SignalGroup(signal);
    }
    const Time deadline = After(patience);
    while (!HaveEnded(role) && Clock::now() < deadline) Turn();
  }

  Launcher& launcher_;
  const int servers_stop_signal_;
  Duration stop_timeout_ = {};
  std::vector<Child> children_;
  bool has_failed_ = false;
};

absl::Status RunOnListedHost(Launcher& launcher) {
  RF_ASSIGN_OR_RETURN(std::optional<AgentConfig> agent_config, launcher.AwaitConfig());
  if (agent_config) Agent(launcher, SIGTERM).Run(*std::move(agent_config));
  return absl::OkStatus();
}

absl::Status RunAsSlurmStep(Launcher& launcher, int copies) {
  // Without "B:", sbatch's --signal reaches every process of the step. The children inherit this
  // setting, and the agent still gets the signal because it has blocked it.
  std::signal(SIGUSR1, SIG_IGN);
  RF_ASSIGN_OR_RETURN(const ReservedPorts ports, ReservedPorts::Reserve(copies));
  RF_ASSIGN_OR_RETURN(const TemporaryFolder state, TemporaryFolder::Make());
  launcher.Report({HostReport::kMasterPort, ports.master});
  launcher.Report({HostReport::kServerPort, ports.first_server});
  RF_ASSIGN_OR_RETURN(std::optional<AgentConfig> agent_config, launcher.AwaitConfig());
  if (!agent_config) return absl::OkStatus();
  std::vector<std::string>& variables = agent_config->servers.environment;
  variables.push_back(Cat(kIgnoreSigtermVariable, "=1"));
  variables.push_back(Cat("XDG_STATE_HOME=", state.path()));  // For the coordinator.
  Agent(launcher, SIGINT).Run(*std::move(agent_config));
  return absl::OkStatus();
}

}  // namespace

absl::Status RunLaunchAgent(const AgentFlags& flags) {
  const sigset_t signals = flags.under_slurm ? BlockStopSignals({SIGUSR1}) : BlockStopSignals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // Not SIGKILL, because the agent has to clean up.
  Launcher launcher(signals, flags);
  return flags.under_slurm ? RunAsSlurmStep(launcher, flags.copies) : RunOnListedHost(launcher);
}

}  // namespace rowfleet
