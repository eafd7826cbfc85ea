// A SampleQueue runs asynchronous samples, the oldest first, on a few threads that it starts when
// they are needed. A sample is many calls in a row, with work in between, so it cannot share the
// round trips of AsyncQueue's worker.
//
// Thread-safe. The destructor waits for all samples, and Close() cuts them short.
#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "client/execution/async_queue.h"

namespace rowfleet {

class SampleQueue {
 public:
  ~SampleQueue() { Join(); }

  Future Submit(std::function<absl::Status()> work);

  void Close();

 private:
  struct Task {
    std::function<absl::Status()> work;
    std::shared_ptr<AsyncTask> state;
  };

  void Work();
  void Join();

  std::atomic<bool> closed_ = false;
  Mutex mutex_;
  CondVar changed_;
  std::deque<Task> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool joining_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> workers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
