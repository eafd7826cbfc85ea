#pragma once

#include "server/metrics/table_meter.h"
#include "server/replica/partition_replica.h"
#include "server/rpc/ordered_reply_queue.h"
#include "server/rpc/rows_request.h"

namespace rowfleet {

// Whether the error is of this server and not of the request, which is then to be sent again.
inline bool EndsStream(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

// Turns the writes of one stream into entries. After an error a method has sent no reply.
class Writes {
 public:
  // All three outlive it.
  Writes(MemoryBudget& budget, const WaitLimit& limit, ReplyWriter& replies)
      : budget_(budget), limit_(limit), replies_(replies) {}

  // A push, which may be a part of a step, an assign, or the wait for a step.
  absl::Status Serve(const PrimaryLease& lease, ReceivedRequest request, ResolvedRows target,
                     MeteredRequest metered);

  // Nobody else may reply until these have been drained.
  OrderedReplyQueue& reply_queue() { return reply_queue_; }

 private:
  // What a request is to be told once its entry, if it has one, has been applied.
  struct Answer {
    PrimaryLease lease;
    std::string table;
    MeteredRequest metered;
    CommitFuturePtr commit = nullptr;
    std::optional<StepTicket> step = {};
    Duration wait{0};
  };

  absl::Status Reply(const Answer& answer);
  absl::StatusOr<StepState> AwaitStep(const Answer& answer) const;

  MemoryBudget& budget_;
  const WaitLimit& limit_;
  ReplyWriter& replies_;
  OrderedReplyQueue reply_queue_;
};

}  // namespace rowfleet
