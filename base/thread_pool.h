#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"

namespace rowfleet {

// Returns the number of cores that this process may run on, within its cgroup's CPU quota.
int UsableCores();

// Runs the tasks of a loop on several threads. Thread-safe; idle threads sleep.
class ThreadPool {
 public:
  // `threads` counts the caller, so 1 starts none. Near a limit on threads, it starts fewer.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `task` with each of 0 to tasks - 1, and returns when all the calls have. The calling
  // thread runs tasks too, so a loop never waits for a pool that is busy with another loop. Tasks
  // run in the default floating-point mode, and the first exception of one is thrown from here.
  void Run(int tasks, const std::function<void(int)>& task);

 private:
  struct Loop {
    const std::function<void(int)>& task;
    int tasks;
    int started = 0;
    std::atomic<int> finished = 0;
  };

  void Work();
  // Loops often follow each other, and waking a thread takes about as long as this waits. It offers
  // its core to other threads meanwhile.
  void SpinBriefly(absl::FunctionRef<bool()> is_over) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunNextTask(Loop& loop) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  CondVar work_arrived_;
  CondVar task_finished_;
  std::list<Loop*> open_loops_ ABSL_GUARDED_BY(mutex_);  // Loops with tasks left to start.
  std::atomic<uint64_t> loops_ = 0;                      // How many have been opened.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> workers_;
};

}  // namespace rowfleet
