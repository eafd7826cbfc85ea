// One host's part of `rowfleet launch`.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <thread>

#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/launch/orders.h"
#include "cli/launch/piped_process.h"
#include "cli/signals.h"

namespace rowfleet {
namespace {

// The bytes that have come. Nothing once the launcher has hung up.
std::optional<std::string> ReadFromLauncher() {
  std::string bytes(1 << 16, '\0');
  const ssize_t got = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (got <= 0) return std::nullopt;
  bytes.resize(got);
  return bytes;
}

// Nothing if it is told to stop first.
absl::StatusOr<std::optional<Orders>> AwaitOrders(const sigset_t& signals) {
  std::string bytes;
  for (std::vector<pollfd> input = {{STDIN_FILENO, POLLIN}}; !PollOrSignal(input, signals);) {
    if (input[0].revents == 0) continue;
    const std::optional<std::string> more = ReadFromLauncher();
    if (!more) break;
    bytes += *more;
    RF_ASSIGN_OR_RETURN(std::optional<Orders> orders, Orders::Decode(bytes));
    if (orders) return orders;
  }
  return std::nullopt;
}

std::vector<pid_t> OwnChildren() {
  std::vector<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const std::optional<int64_t> pid = ParseInteger(entry->path().filename().string());
    if (!pid) continue;
    // After the program's name come its state and its parent.
    const std::string stat = ReadFile(Cat("/proc/", *pid, "/stat")).value_or("");
    const size_t parent = std::min(stat.rfind(") "), stat.size()) + 4;
    if (parent < stat.size() &&
        std::string_view(stat).substr(parent).starts_with(Cat(getpid(), " "))) {
      children.push_back(static_cast<pid_t>(*pid));
    }
  }
  return children;
}

// Whatever its processes have left behind becomes this one's child, even from another session.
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
  explicit Agent(const sigset_t& signals) : signals_(signals) {}

  void Run(Orders orders) {
    if (const absl::Status status = StartAll(std::move(orders)); !status.ok()) {
      Report({1, MessageOf(status)});
    }
    while (!is_told_to_stop_) {
      Turn();
      if (!children_.empty() && HaveEnded(trainers())) Report({});
    }
    is_silent_ = true;  // What dies from here on is no news.
    if (!children_.empty()) {
      Stop(trainers());  // They may want the servers to the last.
      Stop(std::span(children_).first(1));
    }
    children_.clear();
    KillDescendants();
  }

 private:
  struct Child {
    std::string name;
    PipedProcess process;
  };

  std::span<Child> trainers() { return std::span(children_).subspan(1); }

  static bool HaveEnded(std::span<const Child> children) {
    return std::ranges::all_of(children, [](const Child& one) { return one.process.has_ended(); });
  }

  absl::Status StartAll(Orders orders) {
    if (chdir(orders.folder.c_str()) != 0) return ErrnoError("cannot enter ", Quote(orders.folder));
    RF_ASSIGN_OR_RETURN(const std::string program, OwnExecutable());
    orders.servers.command.insert(orders.servers.command.begin(), program);
    RF_RETURN_IF_ERROR(Start(std::move(orders.servers)));
    for (Orders::Process& trainer : orders.trainers) RF_RETURN_IF_ERROR(Start(std::move(trainer)));
    return absl::OkStatus();
  }

  absl::Status Start(Orders::Process order) {
    constexpr size_t kLongestLine = 64 << 10;
    if (order.command.empty()) return InvalidArgument(order.name, " has no command");
    std::string path = GetEnv("PATH").value_or("/usr/bin:/bin");
    for (const std::string& variable : order.environment) {
      if (variable.starts_with("PATH=")) path = variable.substr(variable.find('=') + 1);
    }
    RF_ASSIGN_OR_RETURN(order.command[0], FindProgram(order.command[0], path));
    RF_ASSIGN_OR_RETURN(PipedProcess process,
                        PipedProcess::Start({order.command, order.environment}, "", kLongestLine));
    process.CloseInput();
    children_.push_back({std::move(order.name), std::move(process)});
    return absl::OkStatus();
  }

  void Turn() {
    std::vector<pollfd> watched = {{is_told_to_stop_ ? -1 : STDIN_FILENO, POLLIN}};
    for (const Child& child : children_) child.process.AddTo(watched);
    is_told_to_stop_ |= PollOrSignal(watched, signals_);
    is_told_to_stop_ |= watched[0].revents != 0 && !ReadFromLauncher();
    for (Child& child : children_) {
      const std::optional<int> code = child.process.Advance([&](int stream, std::string_view line) {
        WriteTo(stream, Cat("[", child.name, "] ", line));
      });
      if (code.value_or(0) != 0) Report({*code, Cat(child.name, " has ended with code ", *code)});
    }
  }

  // The servers may still fail after the trainers here have ended well.
  void Report(const HostReport& report) {
    if (is_silent_ || (report.exit_code == 0 && std::exchange(has_told_end_, true))) return;
    is_silent_ = report.exit_code != 0;
    WriteTo(STDOUT_FILENO, report.ToLine());
  }

  void Stop(std::span<Child> children) {
    for (const Child& child : children) child.process.SignalGroup(SIGTERM);
    const Time deadline = After(std::chrono::seconds(15));
    while (!HaveEnded(children) && Clock::now() < deadline) Turn();
    for (const Child& child : children) child.process.SignalGroup(SIGKILL);
  }

  const sigset_t& signals_;
  std::vector<Child> children_;  // The servers' supervisor, and then the trainers.
  bool is_told_to_stop_ = false;
  bool has_told_end_ = false;
  bool is_silent_ = false;
};

}  // namespace

absl::Status RunLaunchAgent() {
  const sigset_t signals = BlockStopSignals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // Not SIGKILL, as it has to clean up.
  RF_ASSIGN_OR_RETURN(std::optional<Orders> orders, AwaitOrders(signals));
  if (orders) Agent(signals).Run(*std::move(orders));
  return absl::OkStatus();
}

}  // namespace rowfleet
