#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "collective/send_window.h"
#include "collective/shm_pool.h"
#include "net/rpc/rpc_client.h"

namespace rowfleet::collective {

// Identifies an ordered sequence of chunks on a link: either the contributions to one part of a
// round's vector (see plan.h), or that part's results.
struct Flow {
  auto operator<=>(const Flow&) const = default;

  uint64_t round;
  uint64_t fingerprint;
  int part;  // `stretch` on the wire.
  bool is_result;
};

// The connection between this node and one other: a single gRPC stream that carries chunks and
// control messages both ways. Each message is a v1::Letter, which is a header and at most one
// inline chunk. Only the communicator's worker thread uses a link, and no method blocks.
//
// Chunks are read as they arrive and queued by flow, so that one flow never holds up another flow
// or a control message. Each flow's send window bounds its queue: the sender waits for the
// receiver's acks (`receipts` on the wire).
class Link {
 public:
  using Header = v1::Letter::Header;

  // Attaches the stream. Anything sent before Open() has been queued, and goes out on it. `first`
  // is a message that has already been read from `call`.
  void Open(std::unique_ptr<Call> call, std::optional<InFrame> first = {});
  void Close(absl::Status why);

  bool is_new() const { return call_ == nullptr && close_status_.ok(); }
  bool is_open() const { return call_ != nullptr; }
  const absl::Status& close_status() const { return close_status_; }  // OK until the link closes.

  // Returns the header of the next message, if one has arrived, after queueing its chunks and
  // handling its acks.
  std::optional<Header> Read();
  // Sends one message, if there is something to send and the previous message has left.
  void Write();

  // The header of the next message, to be filled in. Calling this makes Write() send one.
  Header& NextHeader();

  // Lets this link read chunks from the other node's ShmPool, and tells that node so.
  void SetView(ShmPool::View view);
  // Whether the other node has mapped this node's ShmPool.
  bool shares_memory() const { return shares_memory_; }

  // Whether the flow's window and the socket have room for another chunk.
  bool CanSend(const Flow& flow) const;
  // Queues a chunk for Write(). `to_follow` is how many more chunks the flow has. A payload with no
  // owner lies in a caller's tensor, and is lent until the link is flushed or reclaimed.
  void Send(const Flow& flow, Payload payload, size_t to_follow);

  // The flow's next chunk, or null if it has not arrived. It stays valid until Pop(), which acks
  // it.
  const Payload* Front(const Flow& flow) const;
  void Pop(const Flow& flow);

  // Drops the queued chunks of earlier rounds, and any that arrive later.
  void DropRoundsBefore(uint64_t first_live_round);

  // Ends the use of the callers' tensors, after a failure. It may wait briefly, and close the link.
  void Reclaim();

  // Whether all chunks and verdicts have left this process, or the link has closed.
  bool IsFlushed() const;

  // Asks the other node for a message as a sign of life, unless a ping is already unanswered.
  void Ping(Time now);
  Time last_heard() const { return last_heard_; }
  std::optional<Time> pinged() const { return pinged_; }  // When the unanswered ping was sent.

  // The bytes of the chunks that have arrived through the socket, rather than shared memory.
  size_t bytes_read() const { return bytes_read_; }

 private:
  struct PendingChunk {
    Payload payload;
    uint64_t ack_id;
  };

  struct OutgoingChunk {
    Flow flow;
    PendingChunk chunk;
  };

  struct UnackedChunk {
    Flow flow;
    std::shared_ptr<const void> slot;
    Time since;
    size_t in_flight;  // The flow's unacked chunks when this one was sent, itself included.
  };

  bool IsInline(const Payload& payload) const { return !shares_memory_ || !payload.slot; }
  absl::Status BufferChunks(const Header& header, const Pieces& data, const InFrame& frame);
  void QueueAck(uint64_t ack_id);
  void OnAck(uint64_t ack_id);
  void ReleaseUnacked(uint64_t ack_id);

  std::unique_ptr<Call> call_;
  std::optional<InFrame> first_;
  absl::Status close_status_;
  std::optional<ShmPool::View> view_;
  bool shares_memory_ = false;
  uint64_t first_live_round_ = 0;
  Time last_heard_ = {};
  std::optional<Time> pinged_;
  size_t bytes_read_ = 0;

  std::map<Flow, std::deque<PendingChunk>> inbox_;

  Header next_header_;
  bool must_write_ = false;
  bool last_write_matters_ = false;  // The last message had a chunk or a verdict.
  std::deque<OutgoingChunk> outbox_;
  // By ack id. An entry holds its chunk's shared-memory slot until the ack arrives. If the ack
  // never does, a stalled node may still read the slot, so the slot is never reused.
  std::map<uint64_t, UnackedChunk> unacked_;
  std::map<Flow, size_t> unacked_counts_;
  uint64_t last_ack_id_ = 0;
  SendWindow window_;
};

}  // namespace rowfleet::collective
