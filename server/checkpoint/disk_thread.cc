#include "server/checkpoint/disk_thread.h"

#include <map>
#include <system_error>

#include "base/mutex.h"

namespace rowfleet {
namespace {

struct DiskThreadRegistry {
  Mutex mutex;
  std::map<std::string, int> left_behind ABSL_GUARDED_BY(mutex);  // By directory.
  std::function<void()> hook ABSL_GUARDED_BY(mutex);
};

// It is never destroyed, as a thread that was left behind may still run while the process exits.
DiskThreadRegistry& DiskThreads() {
  static auto* const registry = new DiskThreadRegistry;
  return *registry;
}

int CountLeftBehind(const std::string& directory, int more) {
  DiskThreadRegistry& registry = DiskThreads();
  MutexLock lock(registry.mutex);
  return registry.left_behind[directory] += more;
}

absl::Status RunDiskJob(const DiskThread::Job& job, const Watch& progress) {
  try {
    std::function<void()> hook;
    {
      DiskThreadRegistry& registry = DiskThreads();
      MutexLock lock(registry.mutex);
      hook = registry.hook;
    }
    if (hook) hook();
    return job(progress);
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("the server is out of memory");
  } catch (const std::exception& error) {
    return Internal(error.what());
  }
}

}  // namespace

struct DiskThread::Shared {
  explicit Shared(std::string path) : directory(std::move(path)) {}

  absl::Status NoteProgress() {
    MutexLock lock(mutex);
    last_progress = Clock::now();
    return closed ? absl::CancelledError("the work has been given up") : absl::OkStatus();
  }

  // Null once the owner has gone.
  Job NextJob() {
    MutexLock lock(mutex);
    while (job == nullptr && !closed) changed.Wait(mutex);
    return std::exchange(job, nullptr);
  }

  void Serve() {
    const Watch progress = [this] { return NoteProgress(); };
    while (const Job next = NextJob()) {
      absl::Status status = RunDiskJob(next, progress);
      MutexLock lock(mutex);
      result = std::move(status);
      busy = false;
      changed.NotifyAll();
    }
    std::vector<std::shared_ptr<void>> doomed;
    {
      MutexLock lock(mutex);
      doomed.swap(objects);
    }
    doomed.clear();
    MutexLock lock(mutex);
    ended = true;
    if (left_behind) CountLeftBehind(directory, -1);
    changed.NotifyAll();
  }

  const std::string directory;
  Mutex mutex;
  CondVar changed;
  Job job ABSL_GUARDED_BY(mutex);
  absl::Status result ABSL_GUARDED_BY(mutex);
  Time last_progress ABSL_GUARDED_BY(mutex);
  std::vector<std::shared_ptr<void>> objects ABSL_GUARDED_BY(mutex);
  bool busy ABSL_GUARDED_BY(mutex) = false;
  bool closed ABSL_GUARDED_BY(mutex) = false;
  bool ended ABSL_GUARDED_BY(mutex) = false;
  bool left_behind ABSL_GUARDED_BY(mutex) = false;
};

DiskThread::DiskThread(std::string directory, Duration timeout, Watch watch, Wording wording)
    : timeout_(std::min(timeout, kLongestWait)),
      watch_(std::move(watch)),
      wording_(wording),
      shared_(std::make_shared<Shared>(std::move(directory))) {}

DiskThread::~DiskThread() {
  constexpr Duration kTimeToEnd(100);
  if (!thread_.joinable()) return;
  Shared& shared = *shared_;
  bool ended = false;
  {
    MutexLock lock(shared.mutex);
    shared.closed = true;
    shared.changed.NotifyAll();
    const Time deadline = After(kTimeToEnd);
    while (!shared.ended && shared.changed.WaitUntil(shared.mutex, deadline)) {
    }
    ended = shared.ended;
    shared.left_behind = !ended;
    if (!ended) CountLeftBehind(shared.directory, 1);
  }
  ended ? thread_.join() : thread_.detach();
}

void DiskThread::Own(std::shared_ptr<void> object) {
  Shared& shared = *shared_;
  MutexLock lock(shared.mutex);
  shared.objects.push_back(std::move(object));
}

absl::Status DiskThread::Spawn() {
  constexpr int kMostLeftBehind = 8;
  if (const int count = CountLeftBehind(shared_->directory, 0); count >= kMostLeftBehind) {
    return FailedPrecondition(
        wording_.directory, " ", Quote(shared_->directory), " is stalled: ", count,
        " earlier calls on it have not returned; check its disk or its mount");
  }
  try {
    thread_ = std::thread([shared = shared_] { shared->Serve(); });
  } catch (const std::system_error& error) {
    return ResourceExhausted("cannot start a thread for ", wording_.directory, ": ", error.what());
  }
  return absl::OkStatus();
}

absl::Status DiskThread::Start(Job job) {
  RF_RETURN_IF_ERROR(Await());
  error_ = thread_.joinable() ? watch_() : Spawn();
  RF_RETURN_IF_ERROR(error_);
  Shared& shared = *shared_;
  MutexLock lock(shared.mutex);
  shared.job = std::move(job);
  shared.busy = true;
  shared.last_progress = Clock::now();
  shared.changed.NotifyAll();
  return absl::OkStatus();
}

absl::Status DiskThread::Await() {
  constexpr Duration kWatchPeriod(50);
  Shared& shared = *shared_;
  // The wait is counted in periods, so that a pause of the whole process is not taken for a stall.
  Time seen;
  for (Duration stalled(0); error_.ok(); error_ = watch_()) {
    MutexLock lock(shared.mutex);
    const Time deadline = After(kWatchPeriod);
    while (shared.busy && shared.changed.WaitUntil(shared.mutex, deadline)) {
    }
    if (!shared.busy) return error_ = shared.result;
    const bool moved = std::exchange(seen, shared.last_progress) != shared.last_progress;
    stalled = moved ? Duration(0) : stalled + kWatchPeriod;
    if (stalled < timeout_) continue;
    return error_ = FailedPrecondition(wording_.directory, " ", Quote(shared.directory),
                                       " is stalled: no progress for ", FormatDuration(timeout_),
                                       "; check its disk or its mount", wording_.advice);
  }
  return error_;
}

void DiskThread::SetHookForTest(std::function<void()> hook) {
  DiskThreadRegistry& registry = DiskThreads();
  MutexLock lock(registry.mutex);
  registry.hook = std::move(hook);
}

}  // namespace rowfleet
