#pragma once

#include <chrono>
#include <memory>
#include <utility>

#include "absl/status/status.h"

namespace rowfleet {

struct AsyncTask;

// An asynchronous call. Its row buffers stay borrowed until it is done, even if the Future is
// dropped. A failure that nobody waits for is reported by the client's next Flush(), Barrier() or
// Close(). Thread-safe and cheap to copy.
class Future {
 public:
  explicit Future(std::shared_ptr<AsyncTask> task) : task_(std::move(task)) {}

  bool IsDone() const;

  // Whether it is done by then.
  bool WaitFor(std::chrono::milliseconds timeout) const;

  // The call's own timeouts bound the wait.
  absl::Status Wait() const;

 private:
  std::shared_ptr<AsyncTask> task_;
};

}  // namespace rowfleet
