#pragma once

#include <deque>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "net/rpc_client.h"
#include "server/log/wire.h"

namespace rowfleet {

// One way of the line to another copy's server. It has two connections, so that heartbeats and acks
// never wait behind rows. What cannot be sent is dropped: the protocol sends it again. Thread-safe.
class Link {
 public:
  Link(const Address& address, const Credentials& credentials, const Seal& seal)
      : bulk_(address, credentials, seal), quick_(address, credentials, seal) {}

  // It does not wait.
  void Send(replication::Message message);

 private:
  // A connection, and the thread that writes to it.
  class Lane {
   public:
    Lane(const Address& address, const Credentials& credentials, const Seal& seal)
        : seal_(seal), channel_(poller_, address, credentials), thread_([this] { Run(); }) {}
    ~Lane();

    // Past `most` messages that are waiting, the oldest is dropped.
    void Enqueue(replication::Message message, size_t most);
    bool IsBusy() const;

   private:
    void Run();
    bool Write(const replication::Message& message);
    bool AwaitWritable();

    const Seal seal_;
    mutable Mutex mutex_;
    CondVar work_;
    std::deque<replication::Message> queue_ ABSL_GUARDED_BY(mutex_);
    bool writing_ ABSL_GUARDED_BY(mutex_) = false;
    Event stopping_;

    // For the thread alone.
    Poller poller_;
    Channel channel_;
    std::optional<Call> call_;
    replication::Member addressee_;
    std::thread thread_;
  };

  Lane bulk_;
  Lane quick_;
};

}  // namespace rowfleet
