#include "client/graph/sample_queue.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "base/thread.h"
#include "base/thread_pool.h"

namespace rowfleet {

Future SampleQueue::Submit(std::function<absl::Status()> work) {
  // With fewer than two, nothing would be done while a sample waits for the servers.
  static const size_t most_workers = std::clamp(UsableCores(), 2, 8);
  const auto state = std::make_shared<AsyncTask>();
  MutexLock lock(mutex_);
  if (joining_) {
    state->status = FailedPrecondition("the client is closed");
  } else if (workers_.size() <= unfinished_ && workers_.size() < most_workers) {
    absl::StatusOr<std::thread> worker = StartThread("sampling", [this] { Work(); });
    if (workers_.empty()) state->status = worker.status();
    if (worker.ok()) workers_.push_back(*std::move(worker));
  }
  if (state->status.ok()) {
    waiting_.push_back({std::move(work), state});
    ++unfinished_;
    changed_.NotifyOne();
  } else {
    state->done.Set();
  }
  return Future(state);
}

void SampleQueue::Work() {
  const Interruptible scope([this] { return closed_.load(); });
  while (true) {
    Task task;
    {
      MutexLock lock(mutex_);
      while (waiting_.empty() && !joining_) changed_.Wait(mutex_);
      if (waiting_.empty()) return;
      task = std::move(waiting_.front());
      waiting_.pop_front();
    }
    const absl::Status status = closed_ ? absl::CancelledError() : CatchExceptions(task.work);
    task.state->status =
        closed_ && absl::IsCancelled(status) ? FailedPrecondition("the client is closed") : status;
    {
      MutexLock lock(mutex_);
      --unfinished_;
    }
    task.state->done.Set();
  }
}

void SampleQueue::Close() {
  closed_ = true;
  Join();
}

void SampleQueue::Join() {
  std::vector<std::thread> workers;
  {
    MutexLock lock(mutex_);
    joining_ = true;
    changed_.NotifyAll();
    workers.swap(workers_);
  }
  for (std::thread& worker : workers) worker.join();
}

}  // namespace rowfleet
