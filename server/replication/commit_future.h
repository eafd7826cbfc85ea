#pragma once

#include <memory>
#include <optional>

#include "base/mutex.h"
#include "base/waker.h"
#include "net/rpc/typed_call.h"

namespace rowfleet {

// The eventual outcome of an appended entry: the status of applying it, or UNAVAILABLE if the
// client should send it again. Thread-safe.
class CommitFuture {
 public:
  static std::shared_ptr<const CommitFuture> Done(absl::Status status) {
    auto commit = std::make_shared<CommitFuture>();
    commit->Finish(std::move(status));
    return commit;
  }

  absl::Status Await(const WaitLimit& limit) const {
    while (!done_.WaitUntil(After(kLimitCheckPeriod))) RF_RETURN_IF_ERROR(limit.Check());
    return status_;
  }

  // Gives nothing if there is no outcome yet, and wakes `waker` when there is.
  std::optional<absl::Status> Poll(const Waker& waker) const {
    MutexLock lock(mutex_);
    if (IsDone()) return status_;
    waiting_.Add(waker);
    return std::nullopt;
  }

  bool IsDone() const { return done_.IsSet(); }

  // Must be called only once.
  void Finish(absl::Status status) {
    MutexLock lock(mutex_);
    status_ = std::move(status);
    done_.Set();
    waiting_.WakeAll();
  }

 private:
  absl::Status status_;  // Fixed once `done_` is set.
  Event done_;
  mutable Mutex mutex_;
  mutable WaitList waiting_ ABSL_GUARDED_BY(mutex_);
};

using CommitFuturePtr = std::shared_ptr<const CommitFuture>;

}  // namespace rowfleet
