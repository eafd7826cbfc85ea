// When to try again during an outage, and when to give up.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <random>

#include "base/ids.h"
#include "base/mutex.h"
#include "base/time.h"

namespace rowfleet {

// A random time between a half and the whole of `pause`, so that callers who failed together do not
// all come back together.
inline Clock::duration WithJitter(Clock::duration pause) {
  thread_local std::minstd_rand random(static_cast<uint32_t>(RandomId()));
  return pause / 2 + pause / 2 * static_cast<int>(random() % 1024) / 1024;
}

// The backoff of one call.
class Retry {
 public:
  explicit Retry(Duration patience) : patience_(std::min(patience, kLongestWait)) {}

  // Call this after each failure. The first retry is always granted, and at once, as a cut
  // connection is usually all that is wrong. Returns nullopt once the patience has run out.
  // Every pause, even the first, is at least about `least_pause`.
  std::optional<Time> NextTry(Duration least_pause = {}, Time outage_began = Clock::now()) {
    const Time now = Clock::now();
    if (!deadline_) {
      deadline_ = outage_began + patience_;
      first_failure_ = now;
      return now + WithJitter(least_pause);
    }
    if (now >= *deadline_) return std::nullopt;
    // So a retry adds a tenth to an outage, be it a handover of milliseconds or a failover.
    const auto pause =
        std::clamp<Clock::duration>((now - first_failure_) / 10, Duration(2), Duration(100));
    return std::min(now + WithJitter(std::max<Clock::duration>(pause, least_pause)), *deadline_);
  }

  void Reset() { deadline_.reset(); }

 private:
  Duration patience_;
  Time first_failure_;
  std::optional<Time> deadline_;
};

// Since when each server has been failing, so that calls which queue up behind a dead server share
// one patience and do not each spend their own. Thread-safe.
class Outages {
 public:
  // Returns when the outage began.
  Time NoteFailure(int partition) {
    const Time now = Clock::now();
    MutexLock lock(mutex_);
    Outage& outage = outages_.try_emplace(partition, Outage{now, now}).first->second;
    // Nobody was looking in between, so the server may have been back.
    if (now - outage.last_seen > std::chrono::seconds(1)) outage.began = now;
    outage.last_seen = now;
    return outage.began;
  }

  void NoteSuccess(int partition) {
    MutexLock lock(mutex_);
    outages_.erase(partition);
  }

 private:
  struct Outage {
    Time began;
    Time last_seen;
  };

  Mutex mutex_;
  std::map<int, Outage> outages_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
