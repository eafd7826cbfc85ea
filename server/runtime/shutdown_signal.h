#pragma once

#include <utility>

#include "absl/status/status.h"
#include "base/mutex.h"

namespace rowfleet {

// Marks a status as the reason why the whole fleet has ended, which restarting one server would not
// mend.
inline constexpr const char* kFleetEndedPayload = "rowfleet/fleet-ended";

inline absl::Status AsFleetsEnd(absl::Status reason) {
  reason.SetPayload(kFleetEndedPayload, {});
  return reason;
}

// Whether a server is to stop, and why. The first reason stands. Thread-safe.
class ShutdownSignal {
 public:
  void Request(absl::Status reason) {
    MutexLock lock(mutex_);
    if (requested_.IsSet()) return;
    reason_ = std::move(reason);
    requested_.Set();
  }

  const Event& requested() const { return requested_; }

  absl::Status Wait() const {
    while (!requested_.WaitUntil(After(kLongestWait))) {
    }
    MutexLock lock(mutex_);
    return reason_;
  }

 private:
  mutable Mutex mutex_;
  absl::Status reason_ ABSL_GUARDED_BY(mutex_);
  Event requested_;
};

}  // namespace rowfleet
