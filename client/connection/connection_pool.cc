#include "client/connection/connection_pool.h"

namespace rowfleet {

ConnectionPool::Borrowed ConnectionPool::Borrow() {
  {
    MutexLock lock(mutex_);
    if (!idle_.empty()) {
      Borrowed connections(idle_.back().release(), ReturnToPool{this});
      idle_.pop_back();
      return connections;
    }
  }
  Borrowed connections(new ConnectionSet, ReturnToPool{this});
  for (const Address& server : fleet_.servers)
    connections->channels.emplace_back(connections->poller, server, credentials_);
  connections->streams.resize(fleet_.partitions());
  return connections;
}

void ConnectionPool::ReturnToPool::operator()(ConnectionSet* connections) const {
  MutexLock lock(pool->mutex_);
  pool->idle_.emplace_back(connections);
}

void ConnectionPool::CloseIdle() {
  MutexLock lock(mutex_);
  idle_.clear();
}

}  // namespace rowfleet
