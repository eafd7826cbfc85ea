#pragma once

#include <chrono>
#include <memory>
#include <utility>

#include "absl/status/status.h"

namespace rowfleet {

struct AsyncTask;

// The result of an asynchronous call. The call borrows its row buffers until it is done, even if
// the Future is destroyed. A failure that nobody waits for is reported by the client's next
// Flush(), Barrier() or Close(). Thread-safe and cheap to copy.
class Future {
 public:
  explicit Future(std::shared_ptr<AsyncTask> task) : task_(std::move(task)) {}

  bool IsDone() const;

  // Waits for up to `timeout`, and returns whether the call is done.
  bool WaitFor(std::chrono::milliseconds timeout) const;

  // Waits for the call and returns its status. The call's own timeouts bound the wait.
  absl::Status Wait() const;

 private:
  std::shared_ptr<AsyncTask> task_;
};

}  // namespace rowfleet
