#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/subprocess.h"

namespace rowfleet {

// Runs servers, and their coordinator, as child processes. A child that is killed by a signal is
// restarted, so that it can rejoin, or else tell its clients what was lost. A child that exits with
// an error has printed the reason, and the supervisor then stops all the others. Not thread-safe.
class Supervisor {
 public:
  // A task that exits with this code is never restarted.
  static constexpr int kFleetHasFailed = 3;

  struct Task {
    std::string name;
    std::vector<std::string> command;
    bool is_helper = false;  // A helper is stopped once all other tasks have ended.
  };

  // With `has_backups`, the remaining servers may hold the last copies of a partition. So only a
  // task that fails during its first start-up, or with kFleetHasFailed, stops them; any other is
  // restarted. Also, once one server has exited cleanly, the rest are stopped. A task that has
  // not ended `stop_grace` after being asked to is killed.
  Supervisor(std::vector<Task> tasks, bool has_backups, Duration stop_grace);

  // Runs until all tasks have ended, or one of `signals` other than SIGCHLD arrives. `signals` must
  // be blocked. Unless `parent` is 0, it also returns when that process ends.
  absl::Status Run(const sigset_t& signals, pid_t parent);

 private:
  struct Child {
    Task task;
    std::optional<Subprocess> process = {};
    Time started = {};
    int starts = 0;
    bool finished = false;
  };

  absl::Status Tend(Child& child) const;
  void Stop(bool helpers);
  void StopAll();

  const bool has_backups_;
  const Duration stop_grace_;
  std::vector<Child> children_;
};

}  // namespace rowfleet
