#pragma once

#include <unistd.h>

#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"
#include "base/periodic.h"

namespace rowfleet {

// Shows the current step and the elapsed time on standard error, from a thread of its own, so the
// display advances even while the work reports nothing. A terminal gets one line for each step; a
// log also gets a line every ten seconds. Thread-safe.
class ProgressLine {
 public:
  ~ProgressLine() { Set("", 0); }

  void Set(std::string_view step, double done) {
    MutexLock lock(mutex_);
    done_ = done;
    if (step == step_) return;
    if (is_terminal_ && !step_.empty()) std::cerr << '\r' << Line() << "\x1b[K\n";
    step_ = step;
    Show();
  }

 private:
  std::string Line() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return absl::StrFormat("%7.1f s  %s", ToSeconds(Clock::now() - started_), step_);
  }

  void Show() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (step_.empty()) return;
    const std::string line = Line() + (done_ > 0 ? absl::StrFormat(", %.0f%%", 100 * done_) : "");
    std::cerr << (is_terminal_ ? Cat("\r", line, "\x1b[K") : line + "\n");
  }

  const bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  const Time started_ = Clock::now();
  Mutex mutex_;
  std::string step_ ABSL_GUARDED_BY(mutex_);
  double done_ ABSL_GUARDED_BY(mutex_) = 0;
  Periodic ticker_{[this] {
    MutexLock lock(mutex_);
    if (Clock::now() - started_ > Duration(100)) Show();
    return Duration(is_terminal_ ? 200 : 10'000);
  }};
};

}  // namespace rowfleet
