#include "server/runtime/handler_pool.h"

#include <algorithm>
#include <list>
#include <new>
#include <optional>
#include <system_error>
#include <thread>

#include "base/log.h"
#include "base/mutex.h"
#include "base/periodic.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "server/runtime/user_code.h"

namespace rowfleet {
namespace {

constexpr Duration kHandlerCheckPeriod(100);
constexpr Duration kStuckAfter = std::chrono::seconds(5);
// A push handler's call that has run for so long no longer holds up those of other tables.
constexpr Duration kOvertakenAfter = std::chrono::seconds(1);
// A push job that makes many calls lets another have a turn so often.
constexpr Duration kPushTurn(20);

bool IsSameUse(const HandlerUse& one, const HandlerUse& other) {
  return one.table_id == other.table_id && one.function == other.function;
}

}  // namespace

std::string HandlerUse::ToString() const {
  return Cat("the ", is_push ? "push" : "pull", " handler ", name, " of table ", Quote(table));
}

class HandlerPool::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(Duration timeout) : timeout_(timeout) {}

  absl::Status Run(HandlerUse use, Work work, const Watch& watch) {
    const auto job = std::make_shared<Job>(std::move(use), std::move(work));
    MutexLock lock(mutex_);
    // The job has a place in `jobs_` while it waits for room, so that jobs start in order.
    jobs_.push_back(job);
    absl::Status status = Await(*job, watch, [&] { return HasRoom(*job); });
    if (status.ok()) status = Start(job);
    if (!status.ok()) {
      Remove(*job);
      return status;
    }
    status = Await(*job, watch, [&] { return job->result.has_value(); });
    job->abandoned = true;
    return status.ok() ? *job->result : status;
  }

  std::vector<StuckCall> StuckCalls() {
    MutexLock lock(mutex_);
    std::vector<StuckCall> calls;
    for (const auto& job : jobs_) {
      const auto is_same = [&](const StuckCall& call) { return IsSameUse(call.use, job->use); };
      if (IsStuck(*job) && std::ranges::none_of(calls, is_same)) {
        calls.push_back({job->use, job->AgeOfCall()});
      }
    }
    return calls;
  }

  void Stop() {
    std::list<std::thread> threads;
    std::unique_ptr<Periodic> watchdog;
    {
      MutexLock lock(mutex_);
      stopping_ = true;
      queued_.NotifyAll();
      while (const std::shared_ptr<Job> job = FindJobThatWillEnd()) {
        job->changed.WaitUntil(mutex_, After(kHandlerCheckPeriod));
      }
      for (const auto& job : jobs_) {
        std::ranges::find(threads_, job->thread, &std::thread::get_id)->detach();
      }
      threads.swap(threads_);
      watchdog.swap(watchdog_);
    }
    for (std::thread& thread : threads) {
      if (thread.joinable()) thread.join();
    }
  }

 private:
  // The pool's mutex guards the members after `work`.
  struct Job {
    Job(HandlerUse of, Work to_do) : use(std::move(of)), work(std::move(to_do)) {}

    Duration AgeOfCall() const {
      return called ? std::chrono::floor<Duration>(Clock::now() - *called) : Duration(0);
    }

    const HandlerUse use;
    const Work work;
    const std::string what = Cat("the handler ", use.name);
    std::thread::id thread;
    std::optional<Time> called;  // When the call in progress began.
    Time turn_ends;
    bool logged = false;
    bool abandoned = false;
    std::optional<absl::Status> result;
    CondVar changed;
  };

  bool IsStuck(const Job& job) const { return job.AgeOfCall() >= std::min(timeout_, kStuckAfter); }

  // It is called with the mutex held, from a lambda that cannot say so.
  bool HasRoom(const Job& job) const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    int ahead = 0;
    for (auto at = jobs_.begin(); at->get() != &job; ++at) {
      if (IsSameUse((*at)->use, job.use)) ++ahead;
    }
    return ahead < (job.use.is_push ? 1 : max_pulls_);
  }

  absl::Status CheckInTime(const HandlerUse& use) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const auto& job : jobs_) {
      if (!IsSameUse(job->use, use) || job->AgeOfCall() < timeout_) continue;
      return DeadlineExceeded("the handler ", use.name, " has not returned for ",
                              FormatDuration(job->AgeOfCall()), ", and --handler-timeout is ",
                              FormatDuration(timeout_), "; until it returns, set another ",
                              use.is_push ? "push" : "pull", " handler, or restart the server");
    }
    return absl::OkStatus();
  }

  absl::Status Await(Job& job, const Watch& watch, const std::function<bool()>& is_over)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (!job.result) {
      RF_RETURN_IF_ERROR(CheckInTime(job.use));
      if (is_over()) break;
      if (job.changed.WaitUntil(mutex_, After(kHandlerCheckPeriod))) continue;
      mutex_.Unlock();
      const absl::Status status = watch();
      mutex_.Lock();
      RF_RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  absl::Status Start(const std::shared_ptr<Job>& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    try {
      if (watchdog_ == nullptr) watchdog_ = std::make_unique<Periodic>([this] { return Log(); });
      if (busy_threads_ == threads_.size()) {
        threads_.emplace_back([self = shared_from_this()] { self->Serve(); });
      }
    } catch (const std::system_error& error) {
      return ResourceExhausted("cannot start a thread for ", job->what, ": ", error.what());
    }
    queue_.push_back(job);
    ++busy_threads_;
    queued_.NotifyOne();
    return absl::OkStatus();
  }

  void Remove(const Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::erase_if(jobs_, [&](const auto& other) { return other.get() == &job; });
    for (const auto& other : jobs_) {
      const bool may_wait_for_room = other->thread == std::thread::id();
      if (may_wait_for_room && IsSameUse(other->use, job.use)) other->changed.NotifyAll();
    }
  }

  std::shared_ptr<Job> FindJobThatWillEnd() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = std::ranges::find_if(jobs_, [&](const auto& job) { return !IsStuck(*job); });
    return found == jobs_.end() ? nullptr : *found;
  }

  void Serve() {
    while (const std::shared_ptr<Job> job = TakeJob()) {
      absl::Status status;
      try {
        status = job->work([&](const HandlerCall& call) { return Call(*job, call); });
      } catch (const std::bad_alloc&) {
        status = ResourceExhausted("the server is out of memory");
      }
      MutexLock lock(mutex_);
      job->result = std::move(status);
      job->changed.NotifyAll();
      if (push_line_.remove(job.get()) > 0) turn_passed_.NotifyAll();
      Remove(*job);
      --busy_threads_;
    }
  }

  std::shared_ptr<Job> TakeJob() {
    MutexLock lock(mutex_);
    while (queue_.empty() && !stopping_) queued_.Wait(mutex_);
    if (queue_.empty()) return nullptr;
    std::shared_ptr<Job> job = std::move(queue_.front());
    queue_.pop_front();
    job->thread = std::this_thread::get_id();
    return job;
  }

  absl::Status Call(Job& job, const HandlerCall& call) {
    {
      MutexLock lock(mutex_);
      if (job.use.is_push) AwaitTurn(job);
      if (job.abandoned) return absl::CancelledError("nobody waits for the handler");
      job.called = Clock::now();
    }
    absl::Status status = CallUserCode(job.what, [&] { (*job.use.function)(call); });
    std::optional<Duration> late;
    {
      MutexLock lock(mutex_);
      if (std::exchange(job.logged, false) && !stopping_) late = job.AgeOfCall();
      job.called.reset();
    }
    if (late) LogInfo(job.use.ToString(), " has returned after ", FormatDuration(*late));
    return status;
  }

  void AwaitTurn(Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!push_line_.empty() && push_line_.front() == &job && Clock::now() < job.turn_ends) return;
    if (push_line_.remove(&job) > 0) turn_passed_.NotifyAll();
    push_line_.push_back(&job);
    while (push_line_.front() != &job && !job.abandoned) {
      if (push_line_.front()->AgeOfCall() < kOvertakenAfter) {
        turn_passed_.WaitUntil(mutex_, After(kHandlerCheckPeriod));
      } else {
        push_line_.pop_front();
        turn_passed_.NotifyAll();
      }
    }
    job.turn_ends = After(kPushTurn);
  }

  Duration Log() {
    std::vector<std::string> lines;
    {
      MutexLock lock(mutex_);
      for (const auto& job : jobs_) {
        if (!IsStuck(*job) || std::exchange(job->logged, true)) continue;
        lines.push_back(Cat(job->use.ToString(), " has not returned for ",
                            FormatDuration(job->AgeOfCall()), "; calls that need it fail once it",
                            " has taken ", FormatDuration(timeout_), " (--handler-timeout)"));
      }
    }
    for (const std::string& line : lines) LogWarning(line);
    return Duration(500);
  }

  const Duration timeout_;
  const int max_pulls_ = std::max(16, UsableCores());  // At once, on one table.

  Mutex mutex_;
  std::list<std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);   // Unfinished, oldest first.
  std::list<std::shared_ptr<Job>> queue_ ABSL_GUARDED_BY(mutex_);  // Yet to be taken by a thread.
  CondVar queued_;
  std::list<const Job*> push_line_ ABSL_GUARDED_BY(mutex_);  // The first may call its handler.
  CondVar turn_passed_;
  std::list<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  size_t busy_threads_ ABSL_GUARDED_BY(mutex_) = 0;  // It counts one for each job in `queue_`.
  std::unique_ptr<Periodic> watchdog_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

HandlerPool::HandlerPool(Duration timeout) : state_(std::make_shared<State>(timeout)) {}

HandlerPool::~HandlerPool() { state_->Stop(); }

absl::Status HandlerPool::Run(HandlerUse use, Work work, const Watch& watch) {
  return state_->Run(std::move(use), std::move(work), watch);
}

std::vector<HandlerPool::StuckCall> HandlerPool::StuckCalls() const { return state_->StuckCalls(); }

}  // namespace rowfleet
