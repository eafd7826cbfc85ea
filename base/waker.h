// Waiting without a thread. Work that cannot go on leaves a Waker with whatever it waits for, and
// returns. Once woken it looks again, so a wake-up that comes for nothing does no harm.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <utility>

namespace rowfleet {

class Wakeable {
 public:
  virtual ~Wakeable() = default;

  // Has the work run again soon, and not within this call. Any thread may call it, with any lock
  // held.
  virtual void Wake() = 0;
};

// It does not keep its work alive. An empty one wakes nothing.
using Waker = std::weak_ptr<Wakeable>;

// The counterpart of a condition variable, which its owner's mutex guards.
class WaitList {
 public:
  bool empty() const { return wakers_.empty(); }

  // A waker that is in the list already keeps its place.
  void Add(const Waker& waker) {
    if (!waker.expired() && listed_.insert(waker).second) wakers_.push_back(waker);
  }

  // Wakes the one that has waited longest.
  void WakeOne() {
    while (!wakers_.empty()) {
      const std::shared_ptr<Wakeable> first = wakers_.front().lock();
      listed_.erase(wakers_.front());
      wakers_.pop_front();
      if (first != nullptr) return first->Wake();
    }
  }

  void WakeAll() {
    while (!empty()) WakeOne();
  }

 private:
  std::deque<Waker> wakers_;
  std::set<Waker, std::owner_less<>> listed_;  // The same ones.
};

}  // namespace rowfleet
