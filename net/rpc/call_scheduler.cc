#include "net/rpc/call_scheduler.h"

#include <vector>

#include "base/status.h"
#include "base/thread.h"

namespace rowfleet {
namespace {

constexpr size_t kThreadsKept = 4;
constexpr Duration kLongestPoll(100);
constexpr Duration kLongestIdle = std::chrono::seconds(5);

constexpr size_t kAnyNumber = SIZE_MAX;
constexpr Duration kStall(100);
// Calls to the controller come from all ranks at once, and mostly wait for each other.
constexpr size_t kControllerSlots = 8;
constexpr Duration kControllerStall = std::chrono::seconds(1);

}  // namespace

CallScheduler::CallScheduler(int cores, Host host)
    : host_(std::move(host)), most_polling_(std::max(cores, 2)) {
  const auto slots = static_cast<size_t>(most_polling_);
  MutexLock lock(mutex_);
  queues_.fill({slots, kStall});
  QueueOf(WorkKind::kReplication) = QueueOf(WorkKind::kBlocking) = {kAnyNumber, kStall};
  QueueOf(WorkKind::kControl) =
      QueueOf(WorkKind::kCatalogue) = {kControllerSlots, kControllerStall};
}

CallScheduler::~CallScheduler() {
  std::map<std::thread::id, std::thread> threads;
  {
    MutexLock lock(mutex_);
    stopping_ = true;
    for (CondVar* idle : idle_) idle->NotifyOne();
    for (int i = 0; i < polling_; ++i) host_.interrupt();
    threads.swap(threads_);
    if (last_ended_.joinable()) threads[{}] = std::move(last_ended_);
  }
  for (auto& [id, thread] : threads) thread.join();
}

absl::Status CallScheduler::Start() {
  MutexLock lock(mutex_);
  while (threads_.size() < kThreadsKept) RF_RETURN_IF_ERROR(AddThread());
  return absl::OkStatus();
}

CallScheduler::Turn& CallScheduler::OwnTurn() {
  thread_local Turn turn;
  return turn;
}

void CallScheduler::Submit(WorkKind kind, std::function<void()> task) {
  MutexLock lock(mutex_);
  QueueOf(kind).waiting.push_back(std::move(task));
  const Turn& turn = OwnTurn();
  if (turn.scheduler != this || !turn.ends_soon) HandOff();
}

void CallScheduler::WakeAt(Time time, const std::shared_ptr<Wakeable>& work) {
  MutexLock lock(mutex_);
  timers_.emplace(std::pair(time, work.get()), work);
}

void CallScheduler::CancelWake(Time time, const Wakeable* work) {
  MutexLock lock(mutex_);
  timers_.erase({time, work});
}

void CallScheduler::WillWait() {
  if (OwnTurn().queue == nullptr) return;
  MutexLock lock(mutex_);
  FreeSlot();
  OwnTurn().ends_soon = false;
  HandOff();
}

void CallScheduler::Work() {
  OwnTurn().scheduler = this;
  std::thread earlier;
  {
    MutexLock lock(mutex_);
    --recruits_;
    while (!stopping_) {
      if (Queue* const queue = FindRunnable(); queue && LeavesEnough(*queue)) {
        RunFirst(*queue);
      } else if (polling_ < most_polling_) {
        Poll();
      } else if (!Idle()) {
        auto own = threads_.extract(std::this_thread::get_id());
        earlier = std::exchange(last_ended_, std::move(own.mapped()));
        break;
      }
    }
  }
  if (earlier.joinable()) earlier.join();
}

CallScheduler::Queue* CallScheduler::FindRunnable() {
  for (Queue& queue : queues_) {
    if (queue.waiting.empty()) continue;
    if (queue.running.size() < queue.slots) return &queue;
    // Every slot is taken, unless the oldest of the tasks that would fill them has stalled.
    const Time began = *std::prev(queue.running.end(), static_cast<ptrdiff_t>(queue.slots));
    if (Clock::now() - began > queue.stall) return &queue;
  }
  return nullptr;
}

bool CallScheduler::LeavesEnough(const Queue& queue) {
  const bool may_wait = queue.slots != kAnyNumber && &queue != &QueueOf(WorkKind::kShort);
  if (may_wait && polling_ + recruits_ + std::ssize(idle_) < 2 &&
      !(host_.has_room() && AddThread().ok())) {
    return false;
  }
  return polling_ > 0 || Recruit(queue);
}

bool CallScheduler::Recruit(const Queue& queue) {
  if (recruits_ > 0) return true;
  if (!idle_.empty()) {
    ++recruits_;
    idle_.back()->NotifyOne();
    idle_.pop_back();
    return true;
  }
  // A client's blocking call has been admitted with its thread.
  return (queue.slots == kAnyNumber || host_.has_room()) && AddThread().ok();
}

void CallScheduler::HandOff() {
  const Queue* const queue = FindRunnable();
  if (queue != nullptr && !Recruit(*queue) && polling_ > 1) host_.interrupt();
}

absl::Status CallScheduler::AddThread() {
  RF_ASSIGN_OR_RETURN(std::thread thread, StartThread("a server's thread", [this] { Work(); }));
  threads_[thread.get_id()].swap(thread);
  ++recruits_;
  return absl::OkStatus();
}

void CallScheduler::RunFirst(Queue& queue) {
  std::function<void()> task = std::move(queue.waiting.front());
  queue.waiting.pop_front();
  Turn& turn = OwnTurn();
  turn.ends_soon =
      &queue == &QueueOf(WorkKind::kShort) || &queue == &QueueOf(WorkKind::kReplication);
  turn.queue = &queue;
  turn.slot = queue.running.insert(queue.running.end(), Clock::now());
  HandOff();
  mutex_.Unlock();
  std::exchange(task, nullptr)();
  mutex_.Lock();
  FreeSlot();
}

void CallScheduler::FreeSlot() {
  Turn& turn = OwnTurn();
  if (Queue* const queue = std::exchange(turn.queue, nullptr)) queue->running.erase(turn.slot);
}

void CallScheduler::Poll() {
  const Time now = Clock::now();
  std::vector<Waker> due;
  for (; !timers_.empty() && timers_.begin()->first.first <= now; timers_.erase(timers_.begin()))
    due.push_back(std::move(timers_.begin()->second));
  Time deadline = now + kLongestPoll;
  if (!timers_.empty()) deadline = std::min(deadline, timers_.begin()->first.first);
  OwnTurn().ends_soon = true;
  ++polling_;
  mutex_.Unlock();
  LogExceptions("polling", [&] {
    if (due.empty()) host_.poll(deadline);
    for (const Waker& waker : due) {
      if (const std::shared_ptr<Wakeable> work = waker.lock()) work->Wake();
    }
  });
  mutex_.Lock();
  --polling_;
}

bool CallScheduler::Idle() {
  CondVar called;
  idle_.push_back(&called);
  const auto is_idle = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return std::ranges::find(idle_, &called) != idle_.end();
  };
  const Time deadline = After(kLongestIdle);
  while (!stopping_ && is_idle() && called.WaitUntil(mutex_, deadline)) {
  }
  if (idle_.remove(&called) > 0) return stopping_ || threads_.size() <= kThreadsKept;
  --recruits_;
  return true;
}

}  // namespace rowfleet
