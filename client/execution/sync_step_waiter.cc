#include "client/execution/sync_step_waiter.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"

namespace rowfleet {
namespace {

using State = StepProgress::State;

// Lists the partitions in `state`, as in "partitions 0, 2". Empty if there are none.
std::string PartitionsThat(const StepProgress& step, State state) {
  std::vector<int> found;
  for (int partition = 0; partition < std::ssize(step.partitions); ++partition) {
    const State known = step.HasEndedAt(partition) ? step.partitions[partition] : State::kUnknown;
    if (known == state) found.push_back(partition);
  }
  if (found.empty()) return "";
  return Cat(found.size() == 1 ? "partition " : "partitions ", absl::StrJoin(found, ", "));
}

}  // namespace

bool SyncStepWaiter::TryFinish() {
  const StepProgress& step = *push_->step;
  if (std::ranges::count(step.partitions, State::kApplied) == std::ssize(step.partitions)) {
    // Every partition applied the step, so earlier errors do not matter.
    push_->status = absl::OkStatus();
    return true;
  }
  if (step.withdrawal.empty()) return false;
  push_->status = Failure();
  return true;
}

Duration SyncStepWaiter::poll() const {
  return std::min({kLongestStepPoll, options_->timeout / 2, options_->barrier_timeout});
}

Operation SyncStepWaiter::NextAwait() {
  absl::Status& status = push_->status;
  if (status.ok() && Clock::now() >= next_check_) {
    status = CheckWorthWaiting();
    next_check_ = After(poll());
  }
  if (!status.ok())
    push_->step->withdrawal = status.message().empty() ? status.ToString() : MessageOf(status);
  push_->step->wait = poll();
  return Operation{.kind = Operation::Kind::kAwaitStep,
                   .table = push_->table,
                   .options = push_->options,
                   .step = push_->step,
                   .sequence = push_->sequence};
}

absl::Status SyncStepWaiter::CheckWorthWaiting() {
  RF_RETURN_IF_ERROR(control_->CheckRole(push_->step->missing_ranks));
  const std::string missing = Cat(*role_, " ", absl::StrJoin(push_->step->missing_ranks, ", "));
  if (Clock::now() - began_ >= std::min(options_->barrier_timeout, kLongestWait)) {
    return DeadlineExceeded("still waiting after ", FormatDuration(options_->barrier_timeout),
                            " for ", missing);
  }
  if (Clock::now() >= next_log_) {
    LogInfo("step ", *push_->options.step, " of ", Quote(push_->table->name), " is waiting for ",
            missing);
    next_log_ = After(std::chrono::minutes(1));
  }
  return absl::OkStatus();
}

absl::Status SyncStepWaiter::Failure() const {
  const std::string applied = PartitionsThat(*push_->step, State::kApplied);
  const std::string failed = PartitionsThat(*push_->step, State::kFailed);
  const std::string unknown = PartitionsThat(*push_->step, State::kUnknown);
  std::vector<std::string> facts;
  if (!applied.empty()) facts.push_back(applied + " applied it");
  if (!failed.empty()) {
    facts.push_back(applied.empty() && unknown.empty() ? "no partition applied it"
                                                       : failed + " did not apply it");
  }
  if (!unknown.empty()) facts.push_back(unknown + " may have applied it");
  return {push_->status.code(),
          Cat("step ", *push_->options.step, " failed: ", push_->status.message(), " (",
              absl::StrJoin(facts, "; "), ")")};
}

}  // namespace rowfleet
