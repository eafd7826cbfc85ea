#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "net/rpc/persistent_call.h"
#include "net/rpc/rpc_client.h"
#include "net/wire/buffer_pool.h"

namespace rowfleet {

// A connection to each server, for one thread at a time. Its streams stay open from call to call.
struct ConnectionSet {
  struct Stream {
    int server = 0;
    std::unique_ptr<Call> call;  // Null until one is needed.
  };

  Poller poller;
  std::vector<Channel> channels;  // By server.
  std::vector<Stream> streams;    // By partition.
  PersistentCall barriers;
  std::shared_ptr<BufferPool> buffers = std::make_shared<BufferPool>();
};

// Gives each calling thread a lane of its own, so threads never wait for each other. Thread-safe.
class ConnectionPool {
 public:
  struct ReturnToPool {
    void operator()(ConnectionSet* connections) const;
    ConnectionPool* pool;
  };
  using Borrowed = std::unique_ptr<ConnectionSet, ReturnToPool>;

  ConnectionPool(FleetConfig fleet, Credentials credentials)
      : fleet_(std::move(fleet)), credentials_(std::move(credentials)) {}

  Borrowed Borrow();

  // Hangs up the lanes that nobody is using.
  void CloseIdle();

 private:
  const FleetConfig fleet_;
  const Credentials credentials_;
  Mutex mutex_;
  std::vector<std::unique_ptr<ConnectionSet>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
