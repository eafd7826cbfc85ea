#pragma once

#include <string>

#include "base/worker.h"
#include "net/rpc/rpc_client.h"
#include "server/replication/transport/message_codec.h"

namespace rowfleet {

// Sends protocol messages to one other copy, whose answers come over a channel of its own. There
// are two connections, so that heartbeats and acks never wait behind rows. A message that cannot be
// sent is dropped, and the protocol sends it again. Thread-safe.
class ReplicationChannel {
 public:
  ReplicationChannel(const Address& address, const Credentials& credentials,
                     const GenerationKey& generation_key)
      : bulk_(address, credentials, generation_key), quick_(address, credentials, generation_key) {}

  // Queues `message`, which leaves after the next Flush().
  void Queue(replication::Message message);

  // Neither waits for the network. kHere writes small messages on the caller's thread, if it can.
  enum class Sender { kOwnThread, kHere };
  void Flush(Sender sender) {
    bulk_.Flush(sender);
    quick_.Flush(sender);
  }

 private:
  // A connection, and the thread that writes to it.
  class Connection {
   public:
    Connection(const Address& address, const Credentials& credentials,
               const GenerationKey& generation_key)
        : generation_key_(generation_key),
          channel_(poller_, address, credentials),
          worker_([this](const Outgoing& outgoing) { Deliver(outgoing); }) {}
    ~Connection() { stopping_.Set(); }

    // Past `most` messages that are waiting, the oldest is dropped.
    void Enqueue(replication::Message message, size_t most);
    void Flush(Sender sender);
    bool IsBusy() const { return !worker_.IsIdle(); }

   private:
    struct Outgoing {
      replication::Message message;
      size_t bytes;             // Of its entries and pieces.
      bool is_written = false;  // But the write has yet to end.
    };

    bool TryToDeliver(Outgoing& outgoing);
    void Deliver(const Outgoing& outgoing);
    bool Write(const replication::Message& message);
    bool AwaitWritable();

    const GenerationKey generation_key_;
    Event stopping_;

    // Only the thread that handles the worker's items uses these.
    Poller poller_;
    Channel channel_;
    std::optional<Call> call_;
    replication::ReplicaId addressee_;
    Worker<Outgoing> worker_;
  };

  Connection bulk_;
  Connection quick_;
};

}  // namespace rowfleet
