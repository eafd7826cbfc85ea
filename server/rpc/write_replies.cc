#include "server/rpc/write_replies.h"

namespace rowfleet {
namespace {

ReplyWriter::Header HeaderFor(const StepState& state) {
  ReplyWriter::Header header;
  if (state.kind == StepState::Kind::kWaiting) {
    header.set_step_state(v1::RowsReply::STEP_STATE_WAITING);
    header.mutable_missing_ranks()->Add(state.missing_ranks.begin(), state.missing_ranks.end());
  } else if (state.kind == StepState::Kind::kApplied) {
    header.set_step_state(v1::RowsReply::STEP_STATE_APPLIED);
  } else if (state.kind == StepState::Kind::kFailed) {
    header.set_step_state(v1::RowsReply::STEP_STATE_FAILED);
    header.set_highest_used(state.highest_used);
  }
  return header;
}

}  // namespace

absl::StatusOr<Await> WriteReplies::SendDue() {
  for (; !pending_.empty(); pending_.pop_front()) {
    if (!stream_.writable()) return Await{.writable = true};
    RF_ASSIGN_OR_RETURN(const std::optional<Await> await, TryToReply(pending_.front()));
    if (await) return *await;
  }
  return Await::Wake();
}

absl::StatusOr<std::optional<Await>> WriteReplies::TryToReply(const Pending& pending) {
  const Waker waker = stream_.waker();
  std::optional<absl::Status> status =
      pending.commit == nullptr ? absl::OkStatus() : pending.commit->Poll(waker);
  if (!status) return Await::Wake();
  if (status->ok() && pending.step) {
    // Looking a step up waits for the write that is being applied.
    if (stream_.kind() == WorkKind::kShort) return Await::Slot(WorkKind::kSmallWrite);
    if (!pending.lease.replica->IsReady(Access::kRead, waker)) return Await::Wake();
    const bool may_wait = Clock::now() < pending.step_deadline;
    const StepState state =
        pending.lease.shard().FindStep(*pending.step, may_wait ? waker : Waker());
    if (may_wait && state.kind == StepState::Kind::kWaiting)
      return Await::Wake(pending.step_deadline);
    status = ConfirmStep(pending, state);
    if (status->ok()) {
      pending.metered.Finish(state.failure);
      replies_.Send(state.failure, HeaderFor(state));
      return std::nullopt;
    }
  }
  pending.metered.Finish(*status);
  if (EndsStream(*status)) return Unavailable(status->message());
  replies_.Send(status->ok() ? *status : Annotate(*status, "table ", Quote(pending.table)));
  return std::nullopt;
}

absl::Status WriteReplies::ConfirmStep(const Pending& pending, const StepState& state) const {
  const absl::Status table = pending.lease.shard().FindTable(pending.step->group.table).status();
  RF_RETURN_IF_ERROR(pending.lease.Confirm(limit_));
  if (const ReplicatedLog* log = pending.lease.replica->log();
      log && state.kind == StepState::Kind::kApplied) {
    RF_RETURN_IF_ERROR(log->CheckCopies());
  }
  if (state.kind != StepState::Kind::kUnknown) return absl::OkStatus();
  RF_RETURN_IF_ERROR(table);
  return Aborted("this partition has no such step of this client, or knows the client as dead");
}

}  // namespace rowfleet
