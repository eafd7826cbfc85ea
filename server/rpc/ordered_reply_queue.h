#pragma once

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "base/worker.h"

namespace rowfleet {

// Answers the writes of one stream in order, on a thread of its own, so that the stream's thread
// can read the next write while the backups take the last. Only the stream's thread may call it.
class OrderedReplyQueue {
 public:
  // Waits until its write has been applied, and replies. An error is the end of the stream, and no
  // later reply is run.
  using Reply = std::function<absl::Status()>;

  ~OrderedReplyQueue() { Drain().IgnoreError(); }

  // Waits while the queue is full.
  void Add(Reply reply) {
    constexpr size_t kMaxWaiting = 1024;
    if (!worker_) {
      worker_.emplace([this](const Reply& next) {
        if (status_.ok()) status_ = next();
      });
    }
    worker_->AwaitFewerThan(kMaxWaiting);
    worker_->Push(std::move(reply));
  }

  // Waits until the queue is empty, and gives the first error.
  absl::Status Drain() const {
    if (worker_) worker_->AwaitFewerThan(1);
    return status_;
  }

 private:
  absl::Status status_;  // The worker writes it, and it is read only while the worker is idle.
  std::optional<Worker<Reply>> worker_;  // A stream that only reads needs no second thread.
};

}  // namespace rowfleet
