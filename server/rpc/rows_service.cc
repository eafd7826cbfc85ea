#include "server/rpc/rows_service.h"

#include "base/status.h"
#include "server/rpc/rows_reads.h"
#include "server/rpc/rows_request.h"
#include "server/rpc/rows_writes.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

class Exchange {
 public:
  Exchange(ReplicaManager& manager, ServerStream& stream)
      : manager_(manager),
        stream_(stream),
        limit_{After(kLongestWait), &manager.server().shutdown.requested(),
               [&stream] {
                 return stream.cancelled() ? absl::CancelledError("the caller is gone")
                                           : absl::OkStatus();
               }},
        replies_(stream, *manager.server().buffers),
        writes_(manager.server().budget, limit_, replies_) {}

  absl::Status Run() {
    while (replies_.open()) {
      RF_ASSIGN_OR_RETURN(std::optional<ReceivedRequest> request,
                          ReadRequest(stream_, manager_.server().budget));
      if (!request || !replies_.open()) break;
      const absl::Status status = Serve(*std::move(request));
      if (status.ok()) continue;
      RF_RETURN_IF_ERROR(writes_.reply_queue().Drain());
      if (EndsStream(status)) return status;
      replies_.Send(status);
    }
    return writes_.reply_queue().Drain();
  }

 private:
  absl::Status Serve(ReceivedRequest request) {
    RF_RETURN_IF_ERROR(request.refusal);
    RF_RETURN_IF_ERROR(manager_.CheckServes(Generation{request.header.generation()}));
    const Time began = Clock::now();
    RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager_.AwaitPrimaryLease(limit_));
    const auto table = lease.shard().FindTable(TableId{request.header.table_id()});
    absl::Status status = table.status();
    if (table.ok()) {
      const MeteredRequest metered{(*table)->meter, request.header.operation(), began,
                                   TotalBytes(request.ids) / sizeof(int64_t),
                                   TotalBytes(request.rows)};
      status = lease.replica->StepDownOnDeviceFault(
          ServeTable(lease, std::move(request), *table, metered));
      if (!status.ok()) metered.Finish(status);
    }
    if (status.ok() || EndsStream(status)) return status;
    RF_RETURN_IF_ERROR(lease.Confirm(limit_));  // Or it may have come of a shard that was wiped.
    return table.ok() ? Annotate(status, "table ", Quote((*table)->spec.name)) : status;
  }

  // It finishes `metered`, unless it gives an error.
  absl::Status ServeTable(const PrimaryLease& lease, ReceivedRequest request,
                          const Shard::TablePtr& table, MeteredRequest metered) {
    const RowsRequest::Operation operation = request.header.operation();
    if (!request.header.state().empty() &&
        (operation == RowsRequest::OPERATION_PULL || operation == RowsRequest::OPERATION_PUSH ||
         operation == RowsRequest::OPERATION_PULL_POOLED)) {
      return InvalidArgument("a handler's state is reached by read and assign, not pull and push");
    }
    RF_ASSIGN_OR_RETURN(ResolvedRows target,
                        Resolve(request, table, manager_.server().partition()));
    switch (operation) {
      case RowsRequest::OPERATION_PULL:
      case RowsRequest::OPERATION_READ:
      case RowsRequest::OPERATION_PULL_POOLED: {
        RF_RETURN_IF_ERROR(writes_.reply_queue().Drain());
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeRead(lease, limit_, request, target, replies_));
        break;
      }
      case RowsRequest::OPERATION_PUSH:
      case RowsRequest::OPERATION_ASSIGN:
      case RowsRequest::OPERATION_AWAIT_STEP:
        return writes_.Serve(lease, std::move(request), std::move(target), std::move(metered));
      case RowsRequest::OPERATION_COUNT_NONZERO: {
        RF_RETURN_IF_ERROR(writes_.reply_queue().Drain());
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

  ReplicaManager& manager_;
  ServerStream& stream_;
  const WaitLimit limit_;
  ReplyWriter replies_;
  Writes writes_;
};

}  // namespace

absl::Status ServeRows(ReplicaManager& manager, ServerStream& stream) {
  return Exchange(manager, stream).Run();
}

}  // namespace rowfleet
