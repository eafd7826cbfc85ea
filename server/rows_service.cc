#include "server/rows_service.h"

#include "base/status.h"
#include "server/rows_reads.h"
#include "server/rows_request.h"
#include "server/rows_writes.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

class Exchange {
 public:
  Exchange(Node& node, ServerStream& stream)
      : node_(node),
        stream_(stream),
        limit_{After(kLongestWait), &node.server().lifetime.ended(),
               [&stream] {
                 return stream.cancelled() ? absl::CancelledError("the caller is gone")
                                           : absl::OkStatus();
               }},
        replier_(stream, *node.server().buffers),
        writes_(node.server().budget, limit_, replier_) {}

  absl::Status Run() {
    while (replier_.open()) {
      RF_ASSIGN_OR_RETURN(std::optional<Request> request,
                          ReadRequest(stream_, node_.server().budget));
      if (!request || !replier_.open()) break;
      const absl::Status status = Serve(*std::move(request));
      if (status.ok()) continue;
      RF_RETURN_IF_ERROR(writes_.late_replies().Drain());
      if (EndsStream(status)) return status;
      replier_.Send(status);
    }
    return writes_.late_replies().Drain();
  }

 private:
  absl::Status Serve(Request request) {
    RF_RETURN_IF_ERROR(request.refusal);
    RF_RETURN_IF_ERROR(node_.CheckServes(Generation{request.header.generation()}));
    const Time began = Clock::now();
    RF_ASSIGN_OR_RETURN(const Tenure tenure, node_.AwaitTenure(limit_));
    const auto table = tenure.shard().FindTable(TableId{request.header.table_id()});
    absl::Status status = table.status();
    if (table.ok()) {
      const MeteredRequest metered{(*table)->meter, request.header.operation(), began,
                                   TotalBytes(request.ids) / sizeof(int64_t),
                                   TotalBytes(request.rows)};
      status = tenure.copy->Excuse(ServeTable(tenure, std::move(request), *table, metered));
      if (!status.ok()) metered.Finish(status);
    }
    if (status.ok() || EndsStream(status)) return status;
    RF_RETURN_IF_ERROR(tenure.Confirm(limit_));  // Or it may have come of a shard that was wiped.
    return table.ok() ? Annotate(status, "table ", Quote((*table)->spec.name)) : status;
  }

  // It finishes `metered`, unless it gives an error.
  absl::Status ServeTable(const Tenure& tenure, Request request, const Shard::TablePtr& table,
                          MeteredRequest metered) {
    const RowsRequest::Operation operation = request.header.operation();
    if (!request.header.state().empty() &&
        (operation == RowsRequest::OPERATION_PULL || operation == RowsRequest::OPERATION_PUSH ||
         operation == RowsRequest::OPERATION_PULL_POOLED)) {
      return InvalidArgument("a handler's state is reached by read and assign, not pull and push");
    }
    RF_ASSIGN_OR_RETURN(Target target, Resolve(request, table, node_.server().partition()));
    switch (operation) {
      case RowsRequest::OPERATION_PULL:
      case RowsRequest::OPERATION_READ:
      case RowsRequest::OPERATION_PULL_POOLED: {
        RF_RETURN_IF_ERROR(writes_.late_replies().Drain());
        RF_ASSIGN_OR_RETURN(metered.bytes, ServeRead(tenure, limit_, request, target, replier_));
        break;
      }
      case RowsRequest::OPERATION_PUSH:
      case RowsRequest::OPERATION_ASSIGN:
      case RowsRequest::OPERATION_AWAIT_STEP:
        return writes_.Serve(tenure, std::move(request), std::move(target), std::move(metered));
      case RowsRequest::OPERATION_COUNT_NONZERO: {
        RF_RETURN_IF_ERROR(writes_.late_replies().Drain());
        RF_ASSIGN_OR_RETURN(const int64_t count, tenure.shard().CountNonzero(*table, target.array));
        RF_RETURN_IF_ERROR(tenure.Confirm(limit_));
        Replier::Header header;
        header.set_count(count);
        replier_.Send(absl::OkStatus(), header);
        break;
      }
      default:
        return InvalidArgument("there is no operation number ", operation);
    }
    metered.Finish(absl::OkStatus());
    return absl::OkStatus();
  }

  Node& node_;
  ServerStream& stream_;
  const WaitLimit limit_;
  Replier replier_;
  Writes writes_;
};

}  // namespace

absl::Status ServeRows(Node& node, ServerStream& stream) { return Exchange(node, stream).Run(); }

}  // namespace rowfleet
