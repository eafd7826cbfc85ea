#pragma once

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "base/worker.h"
#include "server/rpc/rows_stream.h"

namespace rowfleet {

// Answers the writes of one stream in order, on a thread of its own, so that the stream's thread
// can read the next write while the backups take the last. While the server has no thread to spare,
// the stream's thread answers each write itself. Only the stream's thread may call it.
class OrderedReplyQueue {
 public:
  // Waits until its write has been applied, and replies. An error is the end of the stream, and no
  // later reply is run.
  using Reply = std::function<absl::Status()>;

  // `stream` and `replies` must outlive this object.
  OrderedReplyQueue(ServerStream& stream, ReplyWriter& replies)
      : stream_(stream), replies_(replies) {}
  ~OrderedReplyQueue() { Drain().IgnoreError(); }

  // Waits while the queue is full.
  void Add(Reply reply) {
    constexpr size_t kMaxWaiting = 1024;
    if (!worker_) TryToStartWorker();
    if (!worker_) return Run(reply);
    worker_->AwaitFewerThan(kMaxWaiting);
    worker_->Push(std::move(reply));
  }

  // Waits until the queue is empty, and gives the first error.
  absl::Status Drain() const {
    if (worker_) worker_->AwaitFewerThan(1);
    return status_;
  }

 private:
  void TryToStartWorker() {
    if (Clock::now() < next_try_) return;
    next_try_ = After(std::chrono::seconds(1));
    if (!is_admitted_) is_admitted_ = stream_.Admit(Demand::kExtraThread).ok();
    if (!is_admitted_) return;
    LogExceptions("starting a reply queue",
                  [this] { worker_.emplace([this](const Reply& next) { Run(next); }); });
  }

  void Run(const Reply& reply) {
    if (!status_.ok()) return;
    status_ = CatchExceptions(reply);
    // After an exception the caller still waits. Its write may have been applied, so it must ask
    // again.
    if (!status_.ok() && replies_.open()) {
      replies_.SendLast(absl::UnavailableError(status_.message()));
    }
  }

  ServerStream& stream_;
  ReplyWriter& replies_;
  bool is_admitted_ = false;
  Time next_try_;
  absl::Status status_;  // The worker writes it, and it is read only while the worker is idle.
  std::optional<Worker<Reply>> worker_;  // A stream that only reads needs no second thread.
};

}  // namespace rowfleet
