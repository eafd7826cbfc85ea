// A thread that handles the items of a queue one at a time, in order.
//
// Thread-safe. The handler runs with no lock held, so it may call any method except
// AwaitFewerThan() and the destructor. The queue has no bound of its own: its owner waits, or drops
// items. If the handler throws, that is logged, and the next item is handled. The constructor
// throws if there is no thread to be had: see CatchExceptions().
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "base/float_mode.h"
#include "base/mutex.h"
#include "base/thread.h"

namespace rowfleet {

template <typename Item>
class Worker {
 public:
  // Declare a Worker after the members that `handle` uses, so that it stops before they go.
  explicit Worker(std::function<void(Item)> handle)
      : handle_(std::move(handle)), thread_([this] { Run(); }) {}

  // Waits for the item that is being handled, and drops the rest.
  ~Worker() {
    {
      MutexLock lock(mutex_);
      stopping_ = true;
    }
    added_.NotifyOne();
    thread_.join();
  }

  // Calls `edit` on the items that wait, under the queue's lock, to add, drop or merge some.
  template <typename Function>
  void Edit(Function edit) {
    bool has_work = false;
    {
      MutexLock lock(mutex_);
      edit(waiting_);
      has_work = !waiting_.empty();
    }
    (has_work ? added_ : finished_).NotifyAll();
  }

  // The same, but the thread is not woken. Call Wake() or HandleHere() soon after.
  template <typename Function>
  void EditQuietly(Function edit) {
    MutexLock lock(mutex_);
    edit(waiting_);
  }

  void Wake() {
    Edit([](std::deque<Item>& /*waiting*/) {});
  }

  // Spares the hand-off for quick items. While the thread is idle, calls `attempt` on the first
  // item in its place. An item for which that returns false is left to the thread, with those after
  // it.
  template <typename Function>
  void HandleHere(Function attempt) {
    constexpr size_t kMostItems = 4;  // The thread gets through a backlog faster.
    MutexLock lock(mutex_);
    for (size_t i = 0; i < kMostItems && !handling_ && !waiting_.empty(); ++i) {
      if (waiting_.size() > kMostItems) break;
      std::optional<Item> item = std::move(waiting_.front());
      waiting_.pop_front();
      handling_ = true;
      mutex_.Unlock();
      LogExceptions("a queued task", [&] {
        if (attempt(*item)) item.reset();
      });
      mutex_.Lock();
      handling_ = false;
      finished_.NotifyAll();
      if (!item) continue;
      waiting_.push_front(*std::move(item));
      break;
    }
    if (!handling_ && !waiting_.empty()) added_.NotifyOne();
  }

  void Push(Item item) {
    Edit([&](std::deque<Item>& waiting) { waiting.push_back(std::move(item)); });
  }

  void Clear() {
    Edit([](std::deque<Item>& waiting) { waiting.clear(); });
  }

  // These two count the item that is being handled.
  bool IsIdle() const {
    MutexLock lock(mutex_);
    return unfinished() == 0;
  }

  void AwaitFewerThan(size_t items) const {
    MutexLock lock(mutex_);
    while (unfinished() >= items) finished_.Wait(mutex_);
  }

 private:
  size_t unfinished() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return waiting_.size() + (handling_ ? 1 : 0);
  }

  void Run() {
    const DefaultFloatMode float_mode;
    MutexLock lock(mutex_);
    while (true) {
      while ((waiting_.empty() || handling_) && !stopping_) added_.Wait(mutex_);
      if (stopping_) return;
      handling_ = true;
      HandleFirst();
      mutex_.Lock();
      handling_ = false;
      finished_.NotifyAll();
    }
  }

  // The item is handled, and destroyed, after the lock is released.
  void HandleFirst() ABSL_UNLOCK_FUNCTION(mutex_) {
    Item item = std::move(waiting_.front());
    waiting_.pop_front();
    mutex_.Unlock();
    LogExceptions("a queued task", [&] { handle_(std::move(item)); });
  }

  const std::function<void(Item)> handle_;
  mutable Mutex mutex_;
  CondVar added_;
  mutable CondVar finished_;
  std::deque<Item> waiting_ ABSL_GUARDED_BY(mutex_);
  bool handling_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace rowfleet
