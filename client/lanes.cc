#include "client/lanes.h"

namespace rowfleet {

LanePool::Borrowed LanePool::Borrow() {
  {
    MutexLock lock(mutex_);
    if (!idle_.empty()) {
      Borrowed lane(idle_.back().release(), GiveBack{this});
      idle_.pop_back();
      return lane;
    }
  }
  Borrowed lane(new Lane, GiveBack{this});
  for (const Address& server : fleet_.servers)
    lane->channels.emplace_back(lane->poller, server, credentials_);
  lane->streams.resize(fleet_.partitions());
  return lane;
}

void LanePool::GiveBack::operator()(Lane* lane) const {
  MutexLock lock(pool->mutex_);
  pool->idle_.emplace_back(lane);
}

void LanePool::CloseIdle() {
  MutexLock lock(mutex_);
  idle_.clear();
}

}  // namespace rowfleet
