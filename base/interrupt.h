// Lets the host of a client, such as Python at Ctrl-C, cut short the waits of one thread.
#pragma once

#include <functional>
#include <utility>

#include "absl/status/status.h"
#include "base/time.h"

namespace rowfleet {

// While an Interruptible exists, its thread's waits call `is_interrupted` about ten times a second.
// Once that has returned true, each wait ends at its next check and not at once, so a quick last
// message to the servers still gets through.
class Interruptible {
 public:
  static constexpr Duration kPeriod{100};

  explicit Interruptible(std::function<bool()> is_interrupted)
      : is_interrupted_(std::move(is_interrupted)), outer_(std::exchange(Current(), this)) {}
  ~Interruptible() { Current() = outer_; }
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  // The time at which a wait that begins now should call Check().
  static Time NextCheck() { return After(Current() == nullptr ? kLongestWait : kPeriod); }

  // Returns CANCELLED if this thread has been interrupted.
  static absl::Status Check() {
    Interruptible* scope = Current();
    if (scope != nullptr && !scope->interrupted_) scope->interrupted_ = scope->is_interrupted_();
    return scope != nullptr && scope->interrupted_ ? absl::CancelledError("interrupted")
                                                   : absl::OkStatus();
  }

 private:
  static Interruptible*& Current() {
    thread_local Interruptible* current = nullptr;
    return current;
  }

  std::function<bool()> is_interrupted_;
  Interruptible* outer_;
  bool interrupted_ = false;
};

}  // namespace rowfleet
