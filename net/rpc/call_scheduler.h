// CallScheduler has the threads of an RpcServer. They take turns to poll the network, and the one
// that finds work usually does it too, so a small call is not handed from thread to thread.
//
// Each kind of work has its own queue, and a number of slots that follows the cores. So a crowd of
// clients costs no more threads than a few, and small calls never queue behind bulk. A task gives
// up its slot if it says that it will wait, or once it has run for long, so what is stuck holds up
// only itself. Such tasks are all that makes the pool grow, and it shrinks again after them.
//
// Threads: thread-safe. Invariant: even if no thread can be started, one is always left to poll,
// and clients' tasks that may wait leave another for short ones.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <thread>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "base/waker.h"

namespace rowfleet {

// In the order of priority.
enum class WorkKind {
  kReplication,  // A message from another copy. It never queues.
  kBlocking,     // It may wait for anything, and so never queues either.
  kShort,        // Microseconds of work, with no wait.
  kSmallWrite,   // The same, but that it may wait for another write to be applied.
  kControl,      // It may wait for the controller's state to be replicated.
  kCatalogue,    // It may wait for other changes of the tables, or for the disk.
  kBulk,
  kBulkWrite,
};

class CallScheduler {
 public:
  struct Host {
    // Waits for one event of the network, and handles it. Several threads call it at once.
    std::function<void(Time deadline)> poll;
    // Ends one thread's wait in `poll`.
    std::function<void()> interrupt;
    // Whether the machine has room for one more thread for the work of clients.
    std::function<bool()> has_room;
  };

  CallScheduler(int cores, Host host);
  // No task may be waiting or running.
  ~CallScheduler();

  // Starts the threads that it always keeps.
  absl::Status Start();

  // `task` must not throw.
  void Submit(WorkKind kind, std::function<void()> task);

  // The wake-up may be up to 0.1 s late.
  void WakeAt(Time time, const std::shared_ptr<Wakeable>& work);
  void CancelWake(Time time, const Wakeable* work);

  // Frees the slot of the task that calls it.
  void WillWait();

 private:
  struct Queue {
    size_t slots;
    Duration stall;  // A task that has run for so long no longer takes a slot.
    std::deque<std::function<void()>> waiting = {};
    std::list<Time> running = {};  // When each task with a slot began, oldest first.
  };

  // What a thread of the pool is doing.
  struct Turn {
    const CallScheduler* scheduler = nullptr;
    bool ends_soon = false;  // So it can take the next task itself.
    Queue* queue = nullptr;  // Set while it has a slot.
    std::list<Time>::iterator slot = {};
  };

  static Turn& OwnTurn();

  void Work();
  Queue* FindRunnable() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether this thread can be spared for a task of `queue`. It may start another to that end.
  bool LeavesEnough(const Queue& queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has another thread come to look for work. False if there is none to be had for `queue`.
  bool Recruit(const Queue& queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has another thread see to a task that can run, if there is one.
  void HandOff() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AddThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunFirst(Queue& queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FreeSlot() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Poll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false if this thread is no longer needed.
  bool Idle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Queue& QueueOf(WorkKind kind) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return queues_[static_cast<size_t>(kind)];
  }

  const Host host_;
  const int most_polling_;

  Mutex mutex_;
  std::array<Queue, 8> queues_ ABSL_GUARDED_BY(mutex_);  // By WorkKind.
  std::map<std::pair<Time, const Wakeable*>, Waker> timers_ ABSL_GUARDED_BY(mutex_);
  std::map<std::thread::id, std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  std::thread last_ended_ ABSL_GUARDED_BY(mutex_);  // The next to end joins it.
  // The last to have gone idle is the first to be called, so that the others can end.
  std::list<CondVar*> idle_ ABSL_GUARDED_BY(mutex_);
  int recruits_ ABSL_GUARDED_BY(mutex_) = 0;  // Called or started, and yet to look for work.
  int polling_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace rowfleet
