#pragma once

#include <optional>
#include <vector>

#include "collective/chunk_reducer.h"
#include "collective/server_channels.h"
#include "net/rpc/retry.h"

namespace rowfleet::collective {

// One node's part in one server's work. No method waits.
//
// The work is not replicated, so a leg keeps all that it has sent, and sends it again after a
// failover. Other nodes may need that when this one already has its results, so a leg outlives its
// round until it is settled.
class AggregateStream {
 public:
  struct Result {
    int chunk;
    Payload payload;
  };

  // `fleet` outlives it.
  AggregateStream(ServerChannels& servers, int partition, v1::Work work, int self);

  absl::Status Advance(Time now);

  // The chunk to Send() now, if there is one.
  std::optional<int> NextChunkToSend() const;
  void Send(Payload payload);

  // Each result is given once, in order.
  std::optional<Result> Take();

  bool HasAll() const { return sent_.size() == to_send_.size() && taken_ == to_get_.size(); }
  bool IsDone() const;  // It has all, and what it sent has left this process.
  bool is_settled() const { return settled_; }  // Every node has all.

  // Those whom the server last said it was waiting for.
  const std::vector<int>& waiting_for() const { return waiting_for_; }

 private:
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
