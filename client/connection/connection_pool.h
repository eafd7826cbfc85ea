// The client's connections to the servers. A thread borrows a whole ConnectionSet for the length of
// a call, so threads never wait for each other's I/O. The pool grows to the largest number of
// concurrent calls.
//
// The pool is thread-safe, and must outlive every set that is borrowed from it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "net/rpc/persistent_call.h"
#include "net/rpc/rpc_client.h"
#include "net/shm/push_ring.h"
#include "net/wire/buffer_pool.h"

namespace rowfleet {

// A stream of Rows.Exchange. Its ring, if the server has given it one, ends with it.
struct RowsCall : Call {
  using Call::Call;

  std::optional<PushRing> ring;
};

// A connection to each server, used by one thread at a time. Its streams stay open between calls.
struct ConnectionSet {
  struct Stream {
    int server = 0;
    std::unique_ptr<RowsCall> call;  // Null until a request needs the stream.
  };

  Poller poller;
  std::vector<Channel> channels;  // By server.
  std::vector<Stream> streams;    // By partition.
  PersistentCall barriers;
  std::shared_ptr<BufferPool> buffers = std::make_shared<BufferPool>();
};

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

  // Closes the connection sets that are not borrowed.
  void CloseIdle();

 private:
  const FleetConfig fleet_;
  const Credentials credentials_;
  Mutex mutex_;
  std::vector<std::unique_ptr<ConnectionSet>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
