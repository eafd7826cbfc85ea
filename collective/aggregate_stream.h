#pragma once

#include <optional>
#include <vector>

#include "collective/chunk_reducer.h"
#include "collective/server_channels.h"
#include "net/rpc/retry.h"

namespace rowfleet::collective {

// A node's end of the Aggregate RPC: it sends one round's chunks to one partition's primary, and
// receives the results. v1::Work is the message that lists those chunks and says how to reduce
// them. Only the communicator's worker thread uses a stream, and no method blocks.
//
// Servers do not replicate this work, so the stream keeps everything that it has sent, and sends it
// again after a failover. Other nodes may need those chunks even when this node has all its
// results, so a stream outlives its round until is_settled().
class AggregateStream {
 public:
  struct Result {
    int chunk;
    Payload payload;
  };

  // `servers` must outlive this object.
  AggregateStream(ServerChannels& servers, int partition, v1::Work work, int self);

  // Connects, reads, writes and retries as needed. An error means that the stream has given up.
  absl::Status Advance(Time now);

  // The index in the work of the chunk to Send() now, if the stream is ready for one.
  std::optional<int> NextChunkToSend() const;
  void Send(Payload payload);

  // Returns the next result, if it has arrived. Each is returned once, even after a retry.
  std::optional<Result> Take();

  // Whether every input has been passed to Send(), and every result taken.
  bool HasAll() const { return sent_.size() == to_send_.size() && taken_ == to_get_.size(); }
  bool IsDone() const;                          // HasAll(), and the inputs have left this process.
  bool is_settled() const { return settled_; }  // Every node has all its results.

  // The nodes that the server last reported waiting for.
  const std::vector<int>& waiting_for() const { return waiting_for_; }

 private:
  // One RPC to one server. A retry starts a new attempt from the first chunk.
  struct Attempt {
    Attempt(Channel& channel, int to, Time now)
        : call(channel, kAggregatePath), server(to), last_progress(now) {}

    Call call;
    int server;
    Time last_progress;
    bool has_sent_work = false;
    bool has_sent_has_all = false;
    size_t written = 0;
    size_t read = 0;
  };

  absl::Status Read(Time now);
  void Write();
  absl::Status CheckSilence(Time now);
  absl::Status ScheduleRetry(const absl::Status& failure);

  ServerChannels& servers_;
  const int partition_;
  const v1::Work work_;
  const int self_;
  std::vector<int> to_send_;
  std::vector<int> to_get_;

  std::vector<Payload> sent_;
  size_t taken_ = 0;
  std::optional<Payload> next_result_;
  std::vector<int> waiting_for_;
  bool settled_ = false;

  std::optional<Attempt> attempt_;
  Retry retry_;
  Time next_try_ = {};
};

}  // namespace rowfleet::collective
