#include "server/rpc/rows_writes.h"

#include "base/status.h"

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

absl::Status Writes::Serve(const PrimaryLease& lease, ReceivedRequest request, ResolvedRows target,
                           MeteredRequest metered) {
  const v1::RowsRequest::Header& header = request.header;
  const bool awaits = header.operation() == v1::RowsRequest::OPERATION_AWAIT_STEP;
  Answer answer{lease, target.table->spec.name, std::move(metered)};
  if (awaits || (header.has_step() && header.operation() == v1::RowsRequest::OPERATION_PUSH)) {
    RF_ASSIGN_OR_RETURN(answer.step, TicketOf(header));
  }
  if (awaits) answer.wait = std::min(Duration(header.step().wait_ms()), kLongestStepPoll);
  for (const uint64_t other : header.batch_table_ids()) {
    if (!awaits && !lease.shard().FindTable(TableId{other}).ok()) {
      return FailedPrecondition("another table of its batch has been deleted or replaced");
    }
  }
  if (!awaits || !header.step().withdraw().empty()) {
    RF_ASSIGN_OR_RETURN(const std::shared_ptr<ValidatedWrite> write,
                        ValidatedWrite::Check(std::move(request), std::move(target), budget_));
    RF_ASSIGN_OR_RETURN(answer.commit, lease.replica->Write(lease.id, write, limit_));
  }
  if (!awaits && lease.replica->log() != nullptr) {
    reply_queue_.Add([this, answer = std::move(answer)] { return Reply(answer); });
    return absl::OkStatus();
  }
  RF_RETURN_IF_ERROR(reply_queue_.Drain());
  Reply(answer).IgnoreError();
  return absl::OkStatus();
}

absl::Status Writes::Reply(const Answer& answer) {
  absl::Status status = answer.commit == nullptr ? absl::OkStatus() : answer.commit->Await(limit_);
  if (status.ok() && answer.step) {
    const absl::StatusOr<StepState> state = AwaitStep(answer);
    if (state.ok()) {
      answer.metered.Finish(state->failure);
      replies_.Send(state->failure, HeaderFor(*state));
      return absl::OkStatus();
    }
    status = state.status();
  }
  answer.metered.Finish(status);
  if (EndsStream(status)) {
    replies_.SendLast(Unavailable(status.message()));
    return status;
  }
  replies_.Send(status.ok() ? status : Annotate(status, "table ", Quote(answer.table)));
  return absl::OkStatus();
}

absl::StatusOr<StepState> Writes::AwaitStep(const Answer& answer) const {
  Shard& shard = answer.lease.shard();
  StepState state = shard.AwaitStep(*answer.step, After(answer.wait));
  const absl::Status table = shard.FindTable(answer.step->group.table).status();
  RF_RETURN_IF_ERROR(answer.lease.Confirm(limit_));
  if (const ReplicatedLog* log = answer.lease.replica->log();
      log && state.kind == StepState::Kind::kApplied) {
    RF_RETURN_IF_ERROR(log->CheckCopies());
  }
  if (state.kind != StepState::Kind::kUnknown) return state;
  RF_RETURN_IF_ERROR(table);
  return Aborted("this partition has no such step of this client, or knows the client as dead");
}

}  // namespace rowfleet
