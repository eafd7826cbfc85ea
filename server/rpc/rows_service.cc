#include "server/rpc/rows_service.h"

#include "base/status.h"
#include "server/rpc/graph_service.h"
#include "server/rpc/key_reads.h"
#include "server/rpc/nearest_search.h"
#include "server/rpc/ordered_reply_queue.h"
#include "server/rpc/rows_reads.h"
#include "server/storage/table_meter.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

// Whether the error is about this server and not about the request. The client then sends the
// request again, on another stream.
bool EndsStream(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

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

// One client stream, served on the thread that gRPC gives it. Replies leave in the order of the
// requests. A method that returns an error has not replied, and leaves that to Run().
class RowsExchange {
 public:
  RowsExchange(ReplicaManager& manager, ServerStream& stream)
      : manager_(manager),
        stream_(stream),
        limit_{After(kLongestWait), &manager.server().shutdown.requested(),
               [&stream] {
                 return stream.cancelled() ? absl::CancelledError("the caller is gone")
                                           : absl::OkStatus();
               }},
        replies_(stream, *manager.server().buffers) {}

  absl::Status Run() {
    const TableFinder find_table = [this](TableId id) -> Shard::TablePtr {
      const std::shared_ptr<PartitionReplica> replica = manager_.assignment().replica;
      return replica == nullptr ? nullptr
                                : replica->state().shard().FindTable(id).value_or(nullptr);
    };
    while (replies_.open()) {
      RF_ASSIGN_OR_RETURN(std::optional<ReceivedRequest> request,
                          ReadRequest(stream_, manager_.server().budget, find_table));
      if (!request || !replies_.open()) break;
      const absl::Status status = Serve(*std::move(request));
      if (status.ok()) continue;
      RF_RETURN_IF_ERROR(reply_queue_.Drain());
      if (EndsStream(status)) return status;
      replies_.Send(status);
    }
    return reply_queue_.Drain();
  }

 private:
  // What is needed to reply to a write once its log entry, if it has one, has been applied.
  struct PendingReply {
    PrimaryLease lease;
    std::string table;
    MeteredRequest metered;
    CommitFuturePtr commit = nullptr;
    std::optional<StepTicket> step = {};
    Duration wait{0};  // How long to wait for the step to end.
  };

  absl::Status Serve(ReceivedRequest request) {
    RF_RETURN_IF_ERROR(request.refusal);
    RF_RETURN_IF_ERROR(manager_.CheckServes(Generation{request.header.generation()}));
    const Time began = Clock::now();
    RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager_.AwaitPrimaryLease(limit_));
    if (request.header.operation() == RowsRequest::OPERATION_GRAPH) {
      RF_RETURN_IF_ERROR(reply_queue_.Drain());
      const absl::Status status = ServeGraphQuery(manager_, lease, limit_, request, replies_);
      if (!status.ok() && !EndsStream(status)) RF_RETURN_IF_ERROR(lease.Confirm(limit_));
      return status;
    }
    const auto table = lease.shard().FindTable(TableId{request.header.table_id()});
    absl::Status status = table.status();
    if (table.ok()) {
      MeteredRequest metered{(*table)->meter, request.header.operation(), began,
                             TotalBytes(request.ids) / sizeof(int64_t), TotalBytes(request.rows)};
      if (request.reduction) {
        metered.bytes = metered.bytes / metered.rows * request.reduction->ids;
        metered.rows = request.reduction->ids;
      }
      status = lease.replica->StepDownOnDeviceFault(
          ServeTable(lease, std::move(request), *table, metered));
      if (!status.ok()) metered.Finish(status);
    }
    if (status.ok() || EndsStream(status)) return status;
    RF_RETURN_IF_ERROR(lease.Confirm(limit_));  // The error may come from a wiped shard.
    return table.ok() ? Annotate(status, "table ", Quote((*table)->spec.name)) : status;
  }

  // Finishes `metered` on success. After an error the caller does.
  absl::Status ServeTable(const PrimaryLease& lease, ReceivedRequest request,
                          const Shard::TablePtr& table, MeteredRequest metered) {
    const RowsRequest::Operation operation = request.header.operation();
    if (!request.header.state().empty() &&
        (operation == RowsRequest::OPERATION_PULL || operation == RowsRequest::OPERATION_PUSH ||
         operation == RowsRequest::OPERATION_PULL_POOLED)) {
      return InvalidArgument("a handler's state is reached by read and assign, not pull and push");
    }
    RF_ASSIGN_OR_RETURN(ResolvedRows target, Resolve(request, table));
    switch (operation) {
      case RowsRequest::OPERATION_PULL:
      case RowsRequest::OPERATION_READ:
      case RowsRequest::OPERATION_PULL_POOLED: {
        RF_RETURN_IF_ERROR(reply_queue_.Drain());
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeRead(lease, limit_, request, target, replies_));
        break;
      }
      case RowsRequest::OPERATION_CONTAINS:
      case RowsRequest::OPERATION_COUNT_KEYS:
      case RowsRequest::OPERATION_SCAN: {
        RF_RETURN_IF_ERROR(reply_queue_.Drain());
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeKeyRead(lease, limit_, request, target, replies_));
        break;
      }
      case RowsRequest::OPERATION_NEAREST: {
        RF_RETURN_IF_ERROR(reply_queue_.Drain());
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeNearest(lease, limit_, request, target,
                                                        manager_.server(), replies_));
        break;
      }
      case RowsRequest::OPERATION_PUSH:
      case RowsRequest::OPERATION_ASSIGN:
      case RowsRequest::OPERATION_ERASE:
      case RowsRequest::OPERATION_AWAIT_STEP:
        return ServeWrite(lease, std::move(request), std::move(target), std::move(metered));
      case RowsRequest::OPERATION_COUNT_NONZERO: {
        RF_RETURN_IF_ERROR(reply_queue_.Drain());
        RF_ASSIGN_OR_RETURN(const int64_t count, lease.shard().CountNonzero(*table, target.array));
        RF_RETURN_IF_ERROR(lease.Confirm(limit_));
        ReplyWriter::Header header;
        header.set_count(count);
        replies_.Send(absl::OkStatus(), header);
        break;
      }
      default:
        return InvalidArgument("there is no operation number ", operation);
    }
    metered.Finish(absl::OkStatus());
    return absl::OkStatus();
  }

  // Serves a push, which may be part of a step, an assign, an erase, or the wait for a step.
  absl::Status ServeWrite(const PrimaryLease& lease, ReceivedRequest request, ResolvedRows target,
                          MeteredRequest metered) {
    const v1::RowsRequest::Header& header = request.header;
    const bool awaits = header.operation() == v1::RowsRequest::OPERATION_AWAIT_STEP;
    PendingReply pending{lease, target.table->spec.name, std::move(metered)};
    if (awaits || (header.has_step() && header.operation() == v1::RowsRequest::OPERATION_PUSH)) {
      RF_ASSIGN_OR_RETURN(pending.step, TicketOf(header));
    }
    if (awaits) pending.wait = std::min(Duration(header.step().wait_ms()), kLongestStepPoll);
    for (const uint64_t other : header.batch_table_ids()) {
      if (!awaits && !lease.shard().FindTable(TableId{other}).ok()) {
        return FailedPrecondition("another table of its batch has been deleted or replaced");
      }
    }
    if (!awaits || !header.step().withdraw().empty()) {
      RF_ASSIGN_OR_RETURN(
          const std::shared_ptr<ValidatedWrite> write,
          ValidatedWrite::Check(std::move(request), std::move(target), manager_.server().budget));
      RF_ASSIGN_OR_RETURN(pending.commit, lease.replica->Write(lease.id, write, limit_));
    }
    if (!awaits && lease.replica->log() != nullptr) {
      reply_queue_.Add([this, pending = std::move(pending)] { return Reply(pending); });
      return absl::OkStatus();
    }
    RF_RETURN_IF_ERROR(reply_queue_.Drain());
    Reply(pending).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status Reply(const PendingReply& pending) {
    absl::Status status =
        pending.commit == nullptr ? absl::OkStatus() : pending.commit->Await(limit_);
    if (status.ok() && pending.step) {
      const absl::StatusOr<StepState> state = AwaitStep(pending);
      if (state.ok()) {
        pending.metered.Finish(state->failure);
        replies_.Send(state->failure, HeaderFor(*state));
        return absl::OkStatus();
      }
      status = state.status();
    }
    pending.metered.Finish(status);
    if (EndsStream(status)) {
      replies_.SendLast(Unavailable(status.message()));
      return status;
    }
    replies_.Send(status.ok() ? status : Annotate(status, "table ", Quote(pending.table)));
    return absl::OkStatus();
  }

  absl::StatusOr<StepState> AwaitStep(const PendingReply& pending) const {
    Shard& shard = pending.lease.shard();
    StepState state = shard.AwaitStep(*pending.step, After(pending.wait));
    const absl::Status table = shard.FindTable(pending.step->group.table).status();
    RF_RETURN_IF_ERROR(pending.lease.Confirm(limit_));
    if (const ReplicatedLog* log = pending.lease.replica->log();
        log && state.kind == StepState::Kind::kApplied) {
      RF_RETURN_IF_ERROR(log->CheckCopies());
    }
    if (state.kind != StepState::Kind::kUnknown) return state;
    RF_RETURN_IF_ERROR(table);
    return Aborted("this partition has no such step of this client, or knows the client as dead");
  }

  ReplicaManager& manager_;
  ServerStream& stream_;
  const WaitLimit limit_;
  ReplyWriter replies_;
  // Drain it before this thread writes a reply.
  OrderedReplyQueue reply_queue_{stream_, replies_};
};

}  // namespace

absl::Status ServeRows(ReplicaManager& manager, ServerStream& stream) {
  return RowsExchange(manager, stream).Run();
}

}  // namespace rowfleet
