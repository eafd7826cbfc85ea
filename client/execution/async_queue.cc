#include "client/execution/async_queue.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/status.h"

namespace rowfleet {
namespace {

constexpr size_t kMaxQueuedTasks = 1024;
constexpr size_t kMaxRememberedFailures = 1024;

// Returns an error if the wait timed out or was interrupted. The task's own status is not examined.
absl::Status AwaitDone(const AsyncTask& task, Time deadline = Time::max()) {
  while (!task.done.WaitUntil(std::min(deadline, Interruptible::NextCheck()))) {
    if (Clock::now() >= deadline) return DeadlineExceeded("the call is not done");
    RF_RETURN_IF_ERROR(Interruptible::Check());
  }
  return absl::OkStatus();
}

bool Conflict(std::span<const Operation> earlier, std::span<const Operation> later) {
  return std::ranges::any_of(earlier, [&](const Operation& first) {
    return std::ranges::any_of(
        later, [&](const Operation& second) { return first.ConflictsWith(second); });
  });
}

}  // namespace

bool Future::IsDone() const { return task_->done.IsSet(); }

bool Future::WaitFor(Duration timeout) const { return AwaitDone(*task_, After(timeout)).ok(); }

absl::Status Future::Wait() const {
  RF_RETURN_IF_ERROR(AwaitDone(*task_));
  task_->reported = true;
  return task_->status;
}

AsyncQueue::~AsyncQueue() {
  std::vector<std::thread> workers;
  {
    MutexLock lock(mutex_);
    while (!unfinished_.empty()) finished_.Wait(mutex_);
    stopping_ = true;
    may_start_.NotifyAll();
    workers = std::move(workers_);
  }
  for (std::thread& worker : workers) worker.join();
}

bool AsyncQueue::HasRoom(std::span<const Operation> operations) const {
  const auto table_of = [](const Operation& operation) { return operation.table->id; };
  return unfinished_.size() < kMaxQueuedTasks ||
         std::ranges::all_of(unfinished_, [&](const auto& task) {
           return std::ranges::find_first_of(operations, task->operations, {}, table_of,
                                             table_of) == operations.end();
         });
}

absl::Status AsyncQueue::AwaitRoom(std::span<const Operation> operations) {
  for (Time check = Interruptible::NextCheck();; check = Interruptible::NextCheck()) {
    {
      MutexLock lock(mutex_);
      while (!HasRoom(operations) && finished_.WaitUntil(mutex_, check)) {
      }
      if (HasRoom(operations)) return absl::OkStatus();
    }
    RF_RETURN_IF_ERROR(Interruptible::Check());
  }
}

Future AsyncQueue::Submit(std::vector<Operation> operations) {
  if (operations.empty()) return Reject(absl::OkStatus());
  if (absl::Status status = AwaitRoom(operations); !status.ok()) return Reject(std::move(status));
  auto task = std::make_shared<AsyncTask>();
  task->unfinished = operations.size();
  task->operations = std::move(operations);
  for (Operation& operation : task->operations) {
    operation.ids = task->ids.emplace_back(operation.ids.begin(), operation.ids.end());
    task->has_step |= operation.step != nullptr;
  }
  MutexLock lock(mutex_);
  if (workers_.empty()) workers_.emplace_back([this] { Work(); });
  unfinished_.push_back(task);
  if (task->has_step) ++unstarted_steps_;
  WakeWorker();
  return Future(std::move(task));
}

Future AsyncQueue::Reject(absl::Status status) {
  auto task = std::make_shared<AsyncTask>();
  Complete(task, std::move(status));
  return Future(std::move(task));
}

absl::Status AsyncQueue::AwaitConflicts(std::span<const Operation> operations) {
  std::vector<std::shared_ptr<AsyncTask>> earlier;
  {
    MutexLock lock(mutex_);
    for (const auto& task : unfinished_) {
      if (Conflict(task->operations, operations)) earlier.push_back(task);
    }
  }
  for (const auto& task : earlier) RF_RETURN_IF_ERROR(AwaitDone(*task));
  return absl::OkStatus();
}

absl::Status AsyncQueue::Flush() {
  std::list<std::shared_ptr<AsyncTask>> earlier;
  {
    MutexLock lock(mutex_);
    earlier = unfinished_;
  }
  for (const auto& task : earlier) RF_RETURN_IF_ERROR(AwaitDone(*task));
  MutexLock lock(mutex_);
  absl::Status first;
  for (const auto& task : std::exchange(failed_, {})) {
    if (!task->reported) first.Update(task->status);
  }
  return first;
}

void AsyncQueue::WakeWorker() {
  if (!running_ordinary_tasks_ || unstarted_steps_ > 0) may_start_.NotifyOne();
}

void AsyncQueue::OccupyWorker() {
  if (++occupied_workers_ < workers_.size()) return;
  try {
    workers_.emplace_back([this] { Work(); });
  } catch (const std::system_error& error) {
    LogWarning("asynchronous calls wait for each other, as no thread can be started: ",
               error.what());
  }
}

void AsyncQueue::Work() {
  while (true) {
    Tasks tasks;
    bool occupied = false;
    {
      MutexLock lock(mutex_);
      while (!stopping_ && (tasks = TakeReady()).empty()) may_start_.Wait(mutex_);
      if (stopping_) return;
      occupied = tasks[0]->has_step;
      if (occupied) {
        unstarted_steps_ -= tasks.size();
        OccupyWorker();
      } else {
        running_ordinary_tasks_ = true;
      }
      WakeWorker();  // Other tasks may be ready too.
    }
    RunTogether(tasks, [&] {
      if (std::exchange(occupied, true)) return;
      MutexLock lock(mutex_);
      running_ordinary_tasks_ = false;
      OccupyWorker();
      WakeWorker();
    });
    MutexLock lock(mutex_);
    if (occupied) {
      --occupied_workers_;
    } else {
      running_ordinary_tasks_ = false;
    }
  }
}

AsyncQueue::Tasks AsyncQueue::TakeReady() {
  Tasks ready;
  std::set<TableId> busy;      // Tables with an earlier unfinished task that is not in `ready`.
  std::set<TableId> stepping;  // The tables of `ready`, if it has steps.
  const auto uses_any = [](const AsyncTask& task, const std::set<TableId>& tables) {
    return std::ranges::any_of(task.operations, [&](const Operation& operation) {
      return tables.contains(operation.table->id);
    });
  };
  const auto fits = [&](const AsyncTask& task, bool ordinary_may_start) {
    if (ready.empty()) return task.has_step || ordinary_may_start;
    return task.has_step ? uses_any(task, stepping) : !ready[0]->has_step;
  };
  for (const auto& task : unfinished_) {
    if (!task->started && fits(*task, !running_ordinary_tasks_) && !uses_any(*task, busy)) {
      task->started = true;
      ready.push_back(task);
      if (!task->has_step) continue;
      for (const Operation& operation : task->operations) stepping.insert(operation.table->id);
    } else {
      for (const Operation& operation : task->operations) busy.insert(operation.table->id);
    }
  }
  return ready;
}

void AsyncQueue::RunTogether(const Tasks& tasks, const RequestExecutor::OnSlow& on_slow) {
  std::vector<Operation*> operations;
  std::map<const Operation*, std::shared_ptr<AsyncTask>> owners;
  for (const auto& task : tasks) {
    for (Operation& operation : task->operations) {
      operations.push_back(&operation);
      owners[&operation] = task;
    }
  }
  const auto on_done = [&](Operation& finished) {
    const std::shared_ptr<AsyncTask>& task = owners.at(&finished);
    if (--task->unfinished == 0) Complete(task, ResultOf(task->operations));
  };
  executor_.Run(operations, on_done, on_slow);
}

void AsyncQueue::Complete(const std::shared_ptr<AsyncTask>& task, absl::Status status) {
  task->status = std::move(status);
  task->ids.clear();
  MutexLock lock(mutex_);
  if (const auto found = std::ranges::find(unfinished_, task); found != unfinished_.end()) {
    unfinished_.erase(found);
  }
  if (!task->status.ok()) {
    std::erase_if(failed_, [](const auto& failure) { return failure->reported.load(); });
    if (failed_.size() < kMaxRememberedFailures) failed_.push_back(task);
  }
  task->done.Set();
  finished_.NotifyAll();
  WakeWorker();
}

}  // namespace rowfleet
