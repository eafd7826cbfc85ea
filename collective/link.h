#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "collective/send_window.h"
#include "collective/shm_pool.h"
#include "net/rpc/rpc_client.h"

namespace rowfleet::collective {

// The chunks of one stretch that go one way over one link, in order.
struct Flow {
  auto operator<=>(const Flow&) const = default;

  uint64_t round;
  uint64_t fingerprint;
  int part;
  bool is_result;
};

// All that passes between this node and one other. No method waits.
//
// Chunks are read as they come and kept by flow, so that one flow never holds up another, or a
// note. What bounds them is each flow's window: a sender waits for the receiver's receipts.
class Link {
 public:
  using Header = v1::Letter::Header;

  // What is sent before this is kept for it. `first` has already been read from the call.
  void Open(std::unique_ptr<Call> call, std::optional<InFrame> first = {});
  void Close(absl::Status why);

  bool is_new() const { return call_ == nullptr && close_status_.ok(); }
  bool is_open() const { return call_ != nullptr; }
  const absl::Status& close_status() const { return close_status_; }  // Why it is closed.

  // The next letter, if one has come. Its chunks and receipts have been dealt with.
  std::optional<Header> Read();
  // Sends a letter, if there is something to say and the last has left.
  void Write();

  // What the next letter will say.
  Header& NextHeader();

  // Chunks in the other's arena can be read from now on.
  void SetView(ShmPool::View view);
  bool shares_memory() const { return shares_memory_; }  // The other reads this node's arena.

  // Whether the flow's window and the socket have room for another chunk.
  bool CanSend(const Flow& flow) const;
  // `to_follow` is how many more chunks the flow has.
  void Send(const Flow& flow, Payload payload, size_t to_follow);

  // Null if it has not come. It stays valid until Pop().
  const Payload* Front(const Flow& flow) const;
  void Pop(const Flow& flow);

  // Drops the chunks of earlier rounds, from now on too.
  void DropRoundsBefore(uint64_t first_live_round);

  // Whether all chunks and verdicts have left this process, or never will.
  bool IsFlushed() const;

  // Asks for a letter, unless one has been asked for.
  void Ping(Time now);
  Time last_heard() const { return last_heard_; }
  std::optional<Time> pinged() const { return pinged_; }  // If no letter has come since.

  // Of chunks that came through the socket.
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
    size_t in_flight;  // Of its flow, with it.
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
  bool last_write_matters_ = false;
  std::deque<OutgoingChunk> outbox_;
  // A slot stays here until its receipt comes. If that never does, a stalled node may yet read it,
  // so it is never used again.
  std::map<uint64_t, UnackedChunk> unacked_;
  std::map<Flow, size_t> unacked_counts_;
  uint64_t last_ack_id_ = 0;
  SendWindow window_;
};

}  // namespace rowfleet::collective
