#pragma once

#include "server/copy.h"
#include "server/late_replies.h"
#include "server/metrics/table_meter.h"
#include "server/rows_request.h"

namespace rowfleet {

// Whether the error is of this server and not of the request, which is then to be sent again.
inline bool EndsStream(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

// Turns the writes of one stream into entries. After an error a method has sent no reply.
class Writes {
 public:
  // All three outlive it.
  Writes(MemoryBudget& budget, const WaitLimit& limit, Replier& replier)
      : budget_(budget), limit_(limit), replier_(replier) {}

  // A push, which may be a part of a step, an assign, or the wait for a step.
  absl::Status Serve(const Tenure& tenure, Request request, Target target, MeteredRequest metered);

  // Nobody else may reply until these have been drained.
  LateReplies& late_replies() { return late_; }

 private:
  // What a request is to be told once its entry, if it has one, has been applied.
  struct Answer {
    Tenure tenure;
    std::string table;
    MeteredRequest metered;
    ReceiptPtr receipt = nullptr;
    std::optional<StepTicket> step = {};
    Duration wait{0};
  };

  absl::Status Reply(const Answer& answer);
  absl::StatusOr<StepState> AwaitStep(const Answer& answer) const;

  MemoryBudget& budget_;
  const WaitLimit& limit_;
  Replier& replier_;
  LateReplies late_;
};

}  // namespace rowfleet
