#pragma once

#include <algorithm>
#include <list>

#include "base/ids.h"
#include "base/mutex.h"
#include "net/rpc/typed_call.h"

namespace rowfleet {

// A lock for each table, which is granted in the order of the requests and waited for with a limit.
// Thread-safe.
class TableLocks {
 public:
  // A place in the line for one table's lock. Destroying it releases the lock, or leaves the line.
  class Ticket {
   public:
    Ticket(TableLocks& locks, TableId table) : locks_(locks) {
      MutexLock lock(locks_.mutex_);
      place_ = locks_.line_.insert(locks_.line_.end(), table);
    }

    ~Ticket() {
      MutexLock lock(locks_.mutex_);
      locks_.line_.erase(place_);
      locks_.left_.NotifyAll();
    }

    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    // Returns OK once this ticket holds the lock.
    absl::Status Await(const WaitLimit& limit) const {
      while (!AwaitUntil(After(kLimitCheckPeriod))) RF_RETURN_IF_ERROR(limit.Check());
      return absl::OkStatus();
    }

   private:
    bool AwaitUntil(Time deadline) const {
      MutexLock lock(locks_.mutex_);
      while (std::ranges::find(locks_.line_, *place_) != place_) {
        if (!locks_.left_.WaitUntil(locks_.mutex_, deadline)) return false;
      }
      return true;
    }

    TableLocks& locks_;
    std::list<TableId>::iterator place_;
  };

 private:
  Mutex mutex_;
  CondVar left_;
  std::list<TableId> line_ ABSL_GUARDED_BY(mutex_);  // A table's first entry holds its lock.
};

}  // namespace rowfleet
