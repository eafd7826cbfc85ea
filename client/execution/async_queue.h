#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "client/execution/request_executor.h"
#include "client/operation/operation.h"
#include "rowfleet/future.h"

namespace rowfleet {

struct AsyncTask {
  std::vector<Operation> operations;
  std::vector<std::vector<int64_t>> ids;  // The operations' own copies.
  size_t unfinished = 0;
  bool has_step = false;
  bool started = false;

  absl::Status status;  // Fixed once `done` is set.
  Event done;
  std::atomic<bool> reported = false;
};

// Runs asynchronous calls on a thread of its own, each table's in order. Calls that queue up while
// it is busy travel together. Synchronous steps wait for other trainers, so while a thread is on
// those, another goes on with the other tables. Thread-safe.
class AsyncQueue {
 public:
  // `executor` outlives it.
  explicit AsyncQueue(RequestExecutor& executor) : executor_(executor) {}
  ~AsyncQueue();

  // Waits while the queue is full. The operations have been checked.
  Future Submit(std::vector<Operation> operations);

  // For a call that failed its check.
  Future Reject(absl::Status status);

  // Waits for the queued calls that must take effect before `operations` do.
  absl::Status AwaitConflicts(std::span<const Operation> operations);

  // Waits for all that is queued, and gives the first failure that nobody has seen.
  absl::Status Flush();

 private:
  using Tasks = std::vector<std::shared_ptr<AsyncTask>>;

  absl::Status AwaitRoom();
  void Work();
  // Tasks that may start now, all with steps or all without.
  Tasks TakeReady() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunTogether(const Tasks& tasks);
  void Complete(const std::shared_ptr<AsyncTask>& task, absl::Status status);

  RequestExecutor& executor_;
  Mutex mutex_;
  CondVar changed_;
  std::list<std::shared_ptr<AsyncTask>> unfinished_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<AsyncTask>> failed_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> workers_ ABSL_GUARDED_BY(mutex_);  // One more than are ever on steps.
  size_t workers_on_steps_ ABSL_GUARDED_BY(mutex_) = 0;
  bool running_stepless_tasks_ ABSL_GUARDED_BY(mutex_) =
      false;  // A worker is on tasks without steps.
};

}  // namespace rowfleet
