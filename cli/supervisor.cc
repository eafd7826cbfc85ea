#include "cli/supervisor.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "base/status.h"
#include "cli/signals.h"

namespace rowfleet {
namespace {

constexpr Duration kRestartPause = std::chrono::seconds(1);
constexpr Duration kStartUp = std::chrono::seconds(10);

}  // namespace

Supervisor::Supervisor(std::vector<Task> tasks, bool has_backups, Duration stop_grace)
    : has_backups_(has_backups), stop_grace_(stop_grace) {
  for (Task& task : tasks) children_.push_back({std::move(task)});
}

absl::Status Supervisor::Run(const sigset_t& signals, pid_t parent) {
  const auto is_over = [](const Child& child) { return child.finished || child.task.is_helper; };
  absl::Status status;
  while (parent == 0 || getppid() == parent) {
    for (Child& child : children_) status.Update(Tend(child));
    if (!status.ok() || std::ranges::all_of(children_, is_over)) break;
    if (has_backups_ && std::ranges::any_of(children_, &Child::finished)) break;
    const timespec pause{.tv_nsec = 500'000'000};
    const int signal = sigtimedwait(&signals, nullptr, &pause);
    if (signal > 0 && signal != SIGCHLD) break;
  }
  StopAll();
  return status;
}

absl::Status Supervisor::Tend(Child& child) const {
  if (const auto exit = child.process ? child.process->WaitUntil(Clock::now()) : std::nullopt) {
    child.process.reset();
    const bool has_got_going = child.starts > 1 || Clock::now() - child.started > kStartUp;
    if (exit->code == kFleetHasFailed || (exit->code != 0 && !(has_backups_ && has_got_going))) {
      return FailedPrecondition(child.task.name, " failed");
    }
    child.finished = exit->code == 0 && exit->signal == 0 && !child.task.is_helper;
    if (!child.finished) {
      LogWarning(child.task.name,
                 exit->signal == 0 ? " has ended" : Cat(" died (", strsignal(exit->signal), ")"),
                 ", and will be started again");
    }
  }
  if (child.process || child.finished || Clock::now() < child.started + kRestartPause) {
    return absl::OkStatus();
  }
  child.started = Clock::now();
  // Ctrl-C must not end a helper before the tasks that need it.
  absl::StatusOr<Subprocess> process =
      Subprocess::Start({.arguments = child.task.command, .own_session = child.task.is_helper});
  if (++child.starts == 1 || !has_backups_) RF_RETURN_IF_ERROR(process.status());
  if (process.ok()) {
    child.process = *std::move(process);
  } else {
    LogWarning("cannot start ", child.task.name, ": ", process.status().message());
  }
  return absl::OkStatus();
}

void Supervisor::Stop(bool helpers) {
  constexpr Duration kBetweenLooks{20};
  const auto is_running = [&](Child& child) {
    return child.task.is_helper == helpers && child.process &&
           !child.process->WaitUntil(After(kBetweenLooks));
  };
  for (const Child& child : children_) {
    if (child.task.is_helper == helpers && child.process) child.process->Signal(StopSignal());
  }
  const Time deadline = After(stop_grace_);
  while (Clock::now() < deadline && std::ranges::any_of(children_, is_running)) {
    // The servers need the coordinator to hand over and to save, even if it was signalled too.
    for (Child& child : children_) {
      if (child.task.is_helper && !helpers) Tend(child).IgnoreError();
    }
  }
}

void Supervisor::StopAll() {
  for (const bool helpers : {false, true}) Stop(helpers);
  children_.clear();  // Kills any child that is still running.
}

}  // namespace rowfleet
