#pragma once

#include <array>
#include <map>

#include "base/mutex.h"
#include "base/time.h"
#include "rowfleet/v1/monitor.pb.h"

namespace rowfleet {

// The upper bounds of Traffic.latencies, in seconds.
inline constexpr std::array kLatencyBounds = {5e-5, 1e-4,  2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3,
                                              0.01, 0.025, 0.05,   0.1,  0.25, 0.5,    1.0,
                                              2.5,  5.0,   10.0,   25.0, 50.0, 100.0,  250.0};

// Adds a call that succeeds just now.
void CountCall(v1::Traffic& total, Time began, uint64_t rows = 0, uint64_t bytes = 0);
void AddTraffic(v1::Traffic& total, const v1::Traffic& more);

// Traffic, by a key of its owner's choice. Thread-safe.
class Meter {
 public:
  using Totals = std::map<uint64_t, v1::Traffic>;

  void Count(uint64_t key, Time began, uint64_t rows, uint64_t bytes) {
    MutexLock lock(mutex_);
    CountCall(totals_[key], began, rows, bytes);
  }

  void Add(uint64_t key, const v1::Traffic& more) {
    MutexLock lock(mutex_);
    AddTraffic(totals_[key], more);
  }

  Totals Read() const {
    MutexLock lock(mutex_);
    return totals_;
  }

  // Returns the totals, and resets them.
  Totals Take() {
    MutexLock lock(mutex_);
    return std::exchange(totals_, {});
  }

 private:
  mutable Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
