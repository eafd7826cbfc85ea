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

// The state behind a Future: one asynchronous call or batch.
struct AsyncTask {
  std::vector<Operation> operations;
  std::vector<std::vector<int64_t>> ids;  // Copies of the operations' ids.
  size_t unfinished = 0;
  bool has_step = false;
  bool started = false;

  absl::Status status;  // Fixed once `done` is set.
  Event done;
  std::atomic<bool> reported = false;
};

// Runs asynchronous calls on a worker thread, in submission order for each table. Calls that queue
// up while the worker is busy are sent together.
//
// One worker at a time starts ordinary calls, so that they share round trips. Calls that wait must
// not hold up other tables, so they are left to occupy a worker of their own: synchronous steps
// from the start, and ordinary calls once they have taken 20 ms. Workers are started on demand.
//
// Thread-safe. The destructor waits for all queued calls.
class AsyncQueue {
 public:
  // `executor` must outlive this object.
  explicit AsyncQueue(RequestExecutor& executor) : executor_(executor) {}
  ~AsyncQueue();

  // Queues prepared operations as one task. Blocks while the queue is full, unless it has no
  // task on any of their tables.
  Future Submit(std::vector<Operation> operations);

  // Returns a Future that is already done, for a call that failed validation.
  Future Reject(absl::Status status);

  // Waits for the queued calls that must take effect before `operations` do.
  absl::Status AwaitConflicts(std::span<const Operation> operations);

  // Waits for all calls queued so far, and returns the first failure that no caller has seen.
  absl::Status Flush();

 private:
  using Tasks = std::vector<std::shared_ptr<AsyncTask>>;

  absl::Status AwaitRoom(std::span<const Operation> operations);
  bool HasRoom(std::span<const Operation> operations) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  // Marks as started, and returns, the tasks that may start now. Either all have steps, and share
  // tables, or none has.
  Tasks TakeReady() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunTogether(const Tasks& tasks, const RequestExecutor::OnSlow& on_slow);
  // Notes that the calling worker has tasks that wait, and sees that another is there for the rest.
  void OccupyWorker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Wakes an idle worker, unless it could start nothing.
  void WakeWorker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Complete(const std::shared_ptr<AsyncTask>& task, absl::Status status);

  RequestExecutor& executor_;
  Mutex mutex_;
  CondVar finished_;
  CondVar may_start_;
  std::list<std::shared_ptr<AsyncTask>> unfinished_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<AsyncTask>> failed_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  size_t unstarted_steps_ ABSL_GUARDED_BY(mutex_) = 0;  // Tasks with steps.
  // One more than the peak of `occupied_workers_`, so that ordinary calls always have a worker.
  std::vector<std::thread> workers_ ABSL_GUARDED_BY(mutex_);
  size_t occupied_workers_ ABSL_GUARDED_BY(mutex_) = 0;
  // Whether a worker is running tasks that have no steps, and have not yet been slow.
  bool running_ordinary_tasks_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace rowfleet
