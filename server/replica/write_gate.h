#pragma once

#include <optional>

#include "base/mutex.h"
#include "base/status.h"
#include "net/rpc/typed_call.h"

namespace rowfleet {

// Holds writes back while a shard is saved. Thread-safe.
class WriteGate {
 public:
  // Runs `work` once the gate is open, and gives its result. Fails if `limit` ends the wait.
  template <typename Work>
  auto Pass(const WaitLimit& limit, Work work) -> decltype(work()) {
    RF_RETURN_IF_ERROR(Enter(limit));
    const Counted passing{*this, &WriteGate::passing_};
    return work();
  }

  // Shuts the gate, waits for the calls of Pass() that are under way, and then runs `work`.
  template <typename Work>
  auto WhileShut(const WaitLimit& limit, Work work) -> decltype(work()) {
    const Counted shutting{*this, &WriteGate::shutting_};
    RF_RETURN_IF_ERROR(Shut(limit));
    return work();
  }

  // Records that a save is advancing. Clients whose pushes wait ask for the time of this, so as not
  // to give up on a long save.
  void NoteProgress() {
    MutexLock lock(mutex_);
    last_progress_ = Clock::now();
  }
  std::optional<Time> last_progress() const {
    MutexLock lock(mutex_);
    return last_progress_;
  }

 private:
  struct Counted {
    ~Counted() {
      MutexLock lock(gate.mutex_);
      if (--(gate.*count) == 0) gate.changed_.NotifyAll();
    }

    WriteGate& gate;
    int WriteGate::*count;
  };

  absl::Status Enter(const WaitLimit& limit) {
    MutexLock lock(mutex_);
    RF_RETURN_IF_ERROR(AwaitZero(shutting_, limit));
    ++passing_;
    return absl::OkStatus();
  }

  absl::Status Shut(const WaitLimit& limit) {
    MutexLock lock(mutex_);
    ++shutting_;
    return AwaitZero(passing_, limit);
  }

  absl::Status AwaitZero(const int& count, const WaitLimit& limit)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (count > 0) {
      RF_RETURN_IF_ERROR(limit.Check());
      changed_.WaitUntil(mutex_, After(kLimitCheckPeriod));
    }
    return absl::OkStatus();
  }

  mutable Mutex mutex_;  // It guards the three below.
  CondVar changed_;
  int passing_ = 0;
  int shutting_ = 0;
  std::optional<Time> last_progress_;
};

}  // namespace rowfleet
