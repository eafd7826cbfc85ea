#include "client/execution/async_queue.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/interrupt.h"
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
    while (!unfinished_.empty()) changed_.Wait(mutex_);
    stopping_ = true;
    changed_.NotifyAll();
    workers = std::move(workers_);
  }
  for (std::thread& worker : workers) worker.join();
}

absl::Status AsyncQueue::AwaitRoom() {
  for (Time check = Interruptible::NextCheck();; check = Interruptible::NextCheck()) {
    {
      MutexLock lock(mutex_);
      while (unfinished_.size() >= kMaxQueuedTasks && changed_.WaitUntil(mutex_, check)) {
      }
      if (unfinished_.size() < kMaxQueuedTasks) return absl::OkStatus();
    }
    RF_RETURN_IF_ERROR(Interruptible::Check());
  }
}

Future AsyncQueue::Submit(std::vector<Operation> operations) {
  if (operations.empty()) return Reject(absl::OkStatus());
  if (absl::Status status = AwaitRoom(); !status.ok()) return Reject(std::move(status));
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
  changed_.NotifyAll();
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

void AsyncQueue::Work() {
  while (true) {
    Tasks tasks;
    {
      MutexLock lock(mutex_);
      while (!stopping_ && (tasks = TakeReady()).empty()) changed_.Wait(mutex_);
      if (stopping_) return;
      if (!tasks[0]->has_step) {
        running_ordinary_tasks_ = true;
      } else if (++workers_on_steps_ == workers_.size()) {
        workers_.emplace_back([this] { Work(); });
      }
      changed_.NotifyAll();  // Tasks of the other kind may be ready too.
    }
    RunTogether(tasks);
    MutexLock lock(mutex_);
    if (tasks[0]->has_step) {
      --workers_on_steps_;
    } else {
      running_ordinary_tasks_ = false;
    }
  }
}

AsyncQueue::Tasks AsyncQueue::TakeReady() {
  Tasks ready;
  std::set<TableId> busy;  // Tables with an earlier unfinished task that is not in `ready`.
  const auto is_busy = [&](const Operation& operation) {
    return busy.contains(operation.table->id);
  };
  for (const auto& task : unfinished_) {
    const bool fits = ready.empty() ? task->has_step || !running_ordinary_tasks_
                                    : task->has_step == ready[0]->has_step;
    if (!task->started && fits && std::ranges::none_of(task->operations, is_busy)) {
      task->started = true;
      ready.push_back(task);
    } else {
      for (const Operation& operation : task->operations) busy.insert(operation.table->id);
    }
  }
  return ready;
}

void AsyncQueue::RunTogether(const Tasks& tasks) {
  std::vector<Operation*> operations;
  std::map<const Operation*, std::shared_ptr<AsyncTask>> owners;
  for (const auto& task : tasks) {
    for (Operation& operation : task->operations) {
      operations.push_back(&operation);
      owners[&operation] = task;
    }
  }
  executor_.Run(operations, [&](Operation& finished) {
    const std::shared_ptr<AsyncTask>& task = owners.at(&finished);
    if (--task->unfinished == 0) Complete(task, ResultOf(task->operations));
  });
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
  changed_.NotifyAll();
}

}  // namespace rowfleet
