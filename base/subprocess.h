#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"

namespace rowfleet {

// A child process. It is killed when this is destroyed, and when the thread that started it ends,
// however that happens. Not thread-safe.
class Subprocess {
 public:
  struct Options {
    std::vector<std::string> arguments;         // The first is the program's path.
    std::vector<std::string> environment = {};  // "NAME=value", over this process's own.
    int output = -1;                            // For its standard output, if not ours.
    int errors = -1;                            // For its standard error.
    int input = -1;
    bool own_session = false;  // Then the signals of this process's terminal do not reach it.
  };

  struct Exit {
    int code = 0;    // If it exited.
    int signal = 0;  // If it was killed.
  };

  static absl::StatusOr<Subprocess> Start(const Options& options);

  // Starts a program that outlives this process and its terminal's signals, and that shares only
  // its standard error.
  static absl::Status StartDetached(const Options& options);

  // Runs `main` in a copy of this process, which must have no other thread yet.
  static absl::StatusOr<Subprocess> Fork(const std::function<int()>& main);

  Subprocess(Subprocess&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), exit_(other.exit_) {}
  Subprocess& operator=(Subprocess&& other) noexcept;
  ~Subprocess();

  pid_t pid() const { return pid_; }

  // It does nothing once the child's end has been seen, so a reused pid is never hit.
  void Signal(int signal) const;

  // Nothing if it still runs at the deadline.
  std::optional<Exit> WaitUntil(Time deadline);

 private:
  explicit Subprocess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<Exit> exit_;
};

// As a shell would find it, in the folders of `path`, which is as the variable PATH.
absl::StatusOr<std::string> FindProgram(const std::string& name, const std::string& path);

// The path of the running program.
absl::StatusOr<std::string> OwnExecutable();

}  // namespace rowfleet
