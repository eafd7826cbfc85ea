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

// A child process. The child is killed when this object is destroyed, and when the thread that
// started it ends for any reason. Not thread-safe.
class Subprocess {
 public:
  struct Options {
    std::vector<std::string> arguments;         // The first is the program's path.
    std::vector<std::string> environment = {};  // "NAME=value", added to this process's own.
    int output = -1;                            // A descriptor for stdout, or -1 to inherit.
    int errors = -1;                            // A descriptor for stderr, or -1 to inherit.
    int input = -1;
    bool own_session = false;  // If true, signals from this process's terminal miss the child.
  };

  struct Exit {
    int code = 0;    // Set if the child exited.
    int signal = 0;  // Set if a signal killed the child.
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

  // Does nothing once the child has been reaped, so a reused pid is never signalled.
  void Signal(int signal) const;

  // Returns nullopt if the child is still running at the deadline.
  std::optional<Exit> WaitUntil(Time deadline);

 private:
  explicit Subprocess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<Exit> exit_;
};

// Finds a program as a shell would. `path` has the format of the variable PATH.
absl::StatusOr<std::string> FindProgram(const std::string& name, const std::string& path);

// The path of the running program.
absl::StatusOr<std::string> OwnExecutable();

}  // namespace rowfleet
