#include "server/rpc/rows_service.h"

#include "base/status.h"
#include "server/rpc/graph_service.h"
#include "server/rpc/key_reads.h"
#include "server/rpc/nearest_search.h"
#include "server/rpc/rows_reads.h"
#include "server/rpc/write_replies.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

bool IsWrite(const RowsRequest::Header& header) {
  const RowsRequest::Operation operation = header.operation();
  return operation == RowsRequest::OPERATION_PUSH || operation == RowsRequest::OPERATION_ASSIGN ||
         operation == RowsRequest::OPERATION_ERASE ||
         (operation == RowsRequest::OPERATION_AWAIT_STEP && !header.step().withdraw().empty());
}

WorkKind KindOf(const ReceivedRequest& request) {
  constexpr size_t kBulkBytes = 32 << 10;
  constexpr size_t kLeastRowBytes = 128;  // Finding a row takes as long as copying these.
  const RowsRequest::Header& header = request.header;
  const size_t ids = TotalBytes(request.ids) / sizeof(int64_t);
  const bool is_bulk =
      TotalBytes(request.rows) >= kBulkBytes ||
      ids * std::clamp<size_t>(header.row_bytes(), kLeastRowBytes, kBulkBytes) >= kBulkBytes;
  if (IsWrite(header)) return is_bulk ? WorkKind::kBulkWrite : WorkKind::kSmallWrite;
  switch (header.operation()) {
    case RowsRequest::OPERATION_COUNT_NONZERO:
    case RowsRequest::OPERATION_NEAREST:
    case RowsRequest::OPERATION_SCAN:
    case RowsRequest::OPERATION_GRAPH:
      return WorkKind::kBulk;
    default:
      return is_bulk ? WorkKind::kBulk : WorkKind::kShort;
  }
}

// One client stream. A method that serves a request and returns an error has not replied.
class RowsExchange final : public Reactor {
 public:
  RowsExchange(ServerStream& stream, ReplicaManager& manager)
      : manager_(manager),
        stream_(stream),
        limit_{After(kLongestWait), &manager.server().shutdown.requested(),
               [&stream] {
                 return stream.cancelled() ? absl::CancelledError("the caller is gone")
                                           : absl::OkStatus();
               }},
        assembler_(manager.server().budget, std::bind_front(&RowsExchange::FindTable, this)),
        replies_(stream, *manager.server().buffers) {}

  absl::StatusOr<Await> React() override {
    constexpr size_t kMostUnanswered = 1024;
    while (replies_.open() && !stream_.cancelled()) {
      RF_ASSIGN_OR_RETURN(Await await, write_replies_.SendDue());
      const bool owes_replies = write_replies_.size() > 0;
      if (await.slot || write_replies_.size() >= kMostUnanswered) return await;
      if (!stream_.writable()) return Await{.writable = true};
      // A reply that is sent at once waits for those to earlier writes.
      if (owes_replies && (!error_.ok() || has_read_all_ || (next_ && !IsWrite(next_->header))))
        return await;
      if (has_read_all_) break;
      if (!error_.ok()) {
        if (EndsStream(error_) || is_unreadable_) return error_;
        replies_.Send(std::exchange(error_, absl::OkStatus()));
      } else if (next_) {
        WorkKind kind = KindOf(*next_);
        if (kind == WorkKind::kShort && HasCustomPull(*next_)) kind = WorkKind::kBulk;
        if (!manager_.IsReady(IsWrite(next_->header) ? Access::kWrite : Access::kRead,
                              stream_.waker())) {
          return await;
        }
        if (kind != WorkKind::kShort && kind != stream_.kind()) return Await::Slot(kind);
        error_ = Serve(*std::exchange(next_, std::nullopt));
      } else if (!stream_.readable()) {
        await.readable = true;
        return await;
      } else if (assembler_.is_within_request() && stream_.kind() == WorkKind::kShort) {
        return Await::Slot(WorkKind::kBulkWrite);
      } else {
        Read();
      }
    }
    return Await::End();
  }

 private:
  Shard::TablePtr FindTable(TableId id) const {
    const std::shared_ptr<PartitionReplica> replica = manager_.assignment().replica;
    return replica == nullptr ? nullptr : replica->state().shard().FindTable(id).value_or(nullptr);
  }

  bool HasCustomPull(const ReceivedRequest& request) const {
    const Shard::TablePtr table = FindTable(TableId{request.header.table_id()});
    return table != nullptr && table->custom_pull != nullptr;
  }

  void Read() {
    std::optional<InFrame> frame = stream_.Read();
    has_read_all_ = !frame;
    if (!frame) return;
    absl::StatusOr<std::optional<ReceivedRequest>> request = assembler_.Add(*std::move(frame));
    error_ = request.status();
    is_unreadable_ = !request.ok();
    if (request.ok() && *request) next_.emplace(**std::move(request));
  }

  // Points the request at its rows in the ring. They are copied if they are needed after the reply,
  // as they are by the log and by a step.
  absl::Status TakeFromRing(ReceivedRequest& request) const {
    RowsRequest::Header& header = request.header;
    if (!ring_ || header.more() || TotalBytes(request.rows) > 0)
      return InvalidArgument(
          "rows in a ring need a stream that has one, and a request with no others");
    RF_ASSIGN_OR_RETURN(std::span<const std::byte> rows,
                        ring_->Read(header.in_ring().offset(), header.in_ring().bytes()));
    header.clear_in_ring();
    if (header.has_step() || manager_.server().options.fleet.copies > 1) {
      const auto copy = std::make_shared<Buffer>(replies_.buffers().Take(rows.size()));
      std::ranges::copy(rows, copy->data());
      rows = {copy->data(), rows.size()};
      request.frames.push_back({{}, copy});
    }
    request.rows = {rows};
    return absl::OkStatus();
  }

  absl::Status Serve(ReceivedRequest request) {
    RF_RETURN_IF_ERROR(request.refusal);
    if (request.header.wants_ring() && !ring_)
      replies_.OfferRing(ring_.emplace(manager_.server().rings).name());
    if (request.header.has_in_ring()) RF_RETURN_IF_ERROR(TakeFromRing(request));
    RF_RETURN_IF_ERROR(manager_.CheckServes(Generation{request.header.generation()}));
    const Time began = Clock::now();
    RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager_.AwaitPrimaryLease(limit_));
    if (request.header.operation() == RowsRequest::OPERATION_GRAPH) {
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
    if ((IsWrite(request.header) ? table->custom_push : table->custom_pull) != nullptr)
      stream_.WillWait();
    switch (operation) {
      case RowsRequest::OPERATION_PULL:
      case RowsRequest::OPERATION_READ:
      case RowsRequest::OPERATION_PULL_POOLED: {
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeRead(lease, limit_, request, target, replies_));
        break;
      }
      case RowsRequest::OPERATION_CONTAINS:
      case RowsRequest::OPERATION_COUNT_KEYS:
      case RowsRequest::OPERATION_SCAN: {
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeKeyRead(lease, limit_, request, target, replies_));
        break;
      }
      case RowsRequest::OPERATION_NEAREST: {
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
    WriteReplies::Pending pending{lease, target.table->spec.name, std::move(metered)};
    if (awaits || (header.has_step() && header.operation() == v1::RowsRequest::OPERATION_PUSH)) {
      RF_ASSIGN_OR_RETURN(pending.step, TicketOf(header));
    }
    if (awaits)
      pending.step_deadline = After(std::min(Duration(header.step().wait_ms()), kLongestStepPoll));
    for (const uint64_t other : header.batch_table_ids()) {
      if (!awaits && !lease.shard().FindTable(TableId{other}).ok()) {
        return FailedPrecondition("another table of its batch has been deleted or replaced");
      }
    }
    if (header.rows_dtype() != 0) RF_RETURN_IF_ERROR(CheckNarrowPushesAreEnabled(*lease.replica));
    if (IsWrite(header)) {
      RF_ASSIGN_OR_RETURN(
          const std::shared_ptr<ValidatedWrite> write,
          ValidatedWrite::Check(std::move(request), std::move(target), manager_.server()));
      RF_ASSIGN_OR_RETURN(pending.commit, lease.replica->Write(lease.id, write, limit_));
    }
    write_replies_.Add(std::move(pending));
    return absl::OkStatus();
  }

  // A backup of an older release would skip such a push, and not know that it had.
  absl::Status CheckNarrowPushesAreEnabled(PartitionReplica& replica) {
    if (!has_narrow_pushes_)
      has_narrow_pushes_ =
          HasFeature(replica.state().directive().enabled_features(), kNarrowPushes);
    if (has_narrow_pushes_) return absl::OkStatus();
    return FailedPrecondition("enable the feature ", Quote(kNarrowPushes), " before such a push");
  }

  ReplicaManager& manager_;
  ServerStream& stream_;
  const WaitLimit limit_;
  RequestAssembler assembler_;
  ReplyWriter replies_;
  WriteReplies write_replies_{stream_, replies_, limit_};
  std::optional<PushRings::Offer> ring_;

  std::optional<ReceivedRequest> next_;  // It is whole, and yet to be served.
  absl::Status error_;                   // Of the last request, until it has been sent.
  bool has_narrow_pushes_ = false;
  bool is_unreadable_ = false;
  bool has_read_all_ = false;
};

}  // namespace

void AddRowsRoute(Routes& routes, ReplicaManager& manager) {
  routes[kExchangePath] = Route::To<RowsExchange>(WorkKind::kShort, manager);
}

}  // namespace rowfleet
