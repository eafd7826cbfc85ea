#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/subprocess.h"

namespace rowfleet {

// Runs servers, and their coordinator, as child processes. One that is killed is started again: to
// rejoin, or else to tell its clients what was lost. One that exits with an error has said why, and
// stops them all.
class Supervisor {
 public:
  // A task that exits with this is never started again.
  static constexpr int kFleetHasFailed = 3;

  struct Task {
    std::string name;
    std::vector<std::string> command;
    bool is_helper = false;  // It ends when the others have.
  };

  // With `has_backups`, the others may hold the last copies, so only a task that fails at its first
  // start stops them. Any other is started again. And once one server has ended well, all have.
  Supervisor(std::vector<Task> tasks, bool has_backups);

  // Until all have ended, or one of `signals` other than SIGCHLD comes. They are blocked. It
  // also ends with the process `parent`, unless that is 0.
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
  void StopAll();

  const bool has_backups_;
  std::vector<Child> children_;
};

}  // namespace rowfleet
