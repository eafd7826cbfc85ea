#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "base/ids.h"
#include "base/mutex.h"

namespace rowfleet {

// Numbers a client's writes from 1, and knows which may still be sent again. Thread-safe.
class Sequencer {
 public:
  uint64_t Begin(TableId table) {
    MutexLock lock(mutex_);
    open_.emplace(table, next_);
    return next_++;
  }

  void End(TableId table, uint64_t sequence) {
    MutexLock lock(mutex_);
    open_.erase({table, sequence});
  }

  // Every write to the table below this has ended. A step on another may be open for long.
  uint64_t Acknowledged(TableId table) {
    MutexLock lock(mutex_);
    const auto first = open_.lower_bound({table, 0});
    return first == open_.end() || first->first != table ? next_ : first->second;
  }

 private:
  Mutex mutex_;
  uint64_t next_ ABSL_GUARDED_BY(mutex_) = 1;
  std::set<std::pair<TableId, uint64_t>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
