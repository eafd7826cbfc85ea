#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/float_mode.h"
#include "base/log.h"
#include "base/system_limits.h"
#include "base/thread.h"

namespace rowfleet {

int UsableCores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::min(cores, CpuQuota().value_or(cores));
}

ThreadPool::ThreadPool(int threads) {
  if (threads <= 1) return;
  // A smaller pool is only slower, while the rest of the process cannot do without its threads.
  const Headroom room = ThreadHeadroom();
  const int64_t workers = std::min<int64_t>(threads - 1, room.spare / 4);
  workers_.reserve(workers);
  while (std::ssize(workers_) < workers) {
    absl::StatusOr<std::thread> worker = StartThread("a pool's thread", [this] { Work(); });
    if (!worker.ok()) break;
    workers_.push_back(*std::move(worker));
  }
  if (this->threads() == threads) return;
  LogWarning("using ", this->threads(), " threads and not ", threads, ", as ",
             room.limit == Headroom::kUnlimited ? "the system has no more" : room.ToString());
}

ThreadPool::~ThreadPool() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.NotifyAll();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int tasks, const std::function<void(int)>& task) {
  const DefaultFloatMode float_mode;  // The pool's own threads have it from their start.
  if (tasks <= 1 || workers_.empty()) {
    for (int i = 0; i < tasks; ++i) task(i);
    return;
  }
  // Other threads use this frame, so an exception must wait until they have finished.
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  const std::function<void(int)> guarded = [&](int index) {
    try {
      task(index);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  Loop loop{guarded, tasks};
  MutexLock lock(mutex_);
  open_loops_.push_back(&loop);
  ++loops_;
  for (int i = 1; i < std::min(tasks, threads()); ++i) work_arrived_.NotifyOne();
  while (loop.started < tasks) RunNextTask(loop);
  SpinBriefly([&] { return loop.finished == tasks; });
  while (loop.finished < tasks) task_finished_.Wait(mutex_);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::Work() {
  MutexLock lock(mutex_);
  while (!stopping_) {
    if (open_loops_.empty()) {
      work_arrived_.Wait(mutex_);
    } else {
      RunNextTask(*open_loops_.front());
      if (open_loops_.empty()) SpinBriefly([&, seen = loops_.load()] { return loops_ != seen; });
    }
  }
}

void ThreadPool::SpinBriefly(absl::FunctionRef<bool()> is_over) {
  if (is_over()) return;
  mutex_.Unlock();
  for (const Time end = Clock::now() + std::chrono::microseconds(100);
       !is_over() && Clock::now() < end;)
    std::this_thread::yield();
  mutex_.Lock();
}

void ThreadPool::RunNextTask(Loop& loop) {
  const int index = loop.started++;
  if (loop.started == loop.tasks) open_loops_.remove(&loop);
  mutex_.Unlock();
  loop.task(index);
  mutex_.Lock();
  if (++loop.finished == loop.tasks) task_finished_.NotifyAll();
}

}  // namespace rowfleet
