#include "rowfleet/table.h"

#include "base/status.h"
#include "base/system_memory.h"
#include "client/api/client_core.h"
#include "kernels/pull_rule.h"
#include "kernels/update_rule.h"
#include "net/wire/table_codec.h"

namespace rowfleet {
namespace {

using Kind = Operation::Kind;

absl::Status RunOne(ClientCore& core, Operation operation) { return core.Run({&operation, 1}); }

// Fetches the controller's record of the table. Fails if another table has taken over its name.
absl::StatusOr<v1::Table> FetchTableRecord(ClientCore& core, const TableHandle& handle) {
  RF_ASSIGN_OR_RETURN(v1::Table table, core.control().FindTable(handle.name));
  if (TableId{table.id()} == handle.id) return table;
  return NotFound("the table ", Quote(handle.name), " has been replaced; open it again");
}

using HandlerChange = v1::ChangeRequest::SetHandler;

absl::Status SetHandler(ClientCore& core, const std::shared_ptr<const TableHandle>& handle,
                        const Handler& handler, HandlerChange* (v1::ChangeRequest::*field)(),
                        HandlerChange::Mode mode = HandlerChange::MODE_SET) {
  if (!handle->state.empty()) return InvalidArgument("this handle is to its state");
  // Asynchronous calls made before this one must run with the old handler.
  const Operation as_write{Kind::kPush, handle};
  RF_RETURN_IF_ERROR(core.queue().AwaitConflicts({&as_write, 1}));
  v1::ChangeRequest request;
  HandlerChange& set = *(request.*field)();
  set.set_table_id(Raw(handle->id));
  *set.mutable_handler() = ToProto(handler);
  set.set_mode(mode);
  absl::Status status = core.control().Change({request}).status();
  if (const std::shared_ptr<RowCache> cache = core.caches().Find(*handle)) cache->Expire();
  return status;
}

absl::Status ChangePushHandler(ClientCore& core, const std::shared_ptr<const TableHandle>& handle,
                               const Handler& handler, HandlerChange::Mode mode) {
  absl::Status status = UpdateRule::From(handler, handle->dtype).status();
  if (status.ok())
    status = SetHandler(core, handle, handler, &v1::ChangeRequest::mutable_set_push_handler, mode);
  return Annotate(status, "set the push handler of ", Quote(handle->name));
}

absl::Status ReplaceCache(ClientCore& core, const std::shared_ptr<const TableHandle>& handle,
                          CacheOptions options) {
  if (!handle->state.empty()) return InvalidArgument("this handle is to its state");
  RF_ASSIGN_OR_RETURN(const v1::Table table, FetchTableRecord(core, *handle));
  if (options.max_bytes == 0) {
    core.caches().Drop(handle->name);
    return absl::OkStatus();
  }
  const size_t bytes_per_row = handle->row_bytes() + RowCache::kOverheadBytes;
  if (options.max_bytes < bytes_per_row)
    return InvalidArgument("a row takes ", bytes_per_row, " bytes, and max_bytes is ",
                           options.max_bytes);
  if (options.staleness && *options.staleness <= Duration(0))
    return InvalidArgument("the staleness must be at least a millisecond");
  if (table.spec().push_handler().name() == kReadOnlyHandler) {
    // The record is partition 0's. A change that changes nothing waits for all the others.
    RF_RETURN_IF_ERROR(
        ChangePushHandler(core, handle, {kReadOnlyHandler}, HandlerChange::MODE_SET));
    options.staleness.reset();
  } else if (!options.staleness) {
    return FailedPrecondition(
        "its rows may change; make the table read-only, or give the staleness ",
        "for which another client's write may go unseen");
  }
  if (!handle->keyed()) {
    const size_t rows = std::max<int64_t>(handle->shape[0], 1);
    options.max_bytes = std::min(options.max_bytes / bytes_per_row, rows) * bytes_per_row;
  }
  RF_RETURN_IF_ERROR(CheckSpareMemory(options.max_bytes));
  // Asynchronous writes made before this call are not known to the new cache.
  const Operation as_read{Kind::kPull, handle};
  RF_RETURN_IF_ERROR(core.queue().AwaitConflicts({&as_read, 1}));
  RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(table.spec()));
  const bool serves_reads = !options.staleness && spec.pull_handler == TableSpec().pull_handler;
  core.caches().Set(*handle,
                    std::make_shared<RowCache>(handle->row_bytes(), options, serves_reads));
  return absl::OkStatus();
}

}  // namespace

Table::Table(std::shared_ptr<ClientCore> core, std::shared_ptr<const TableHandle> handle)
    : core_(std::move(core)), handle_(std::move(handle)) {}

const std::string& Table::name() const { return handle_->name; }
DType Table::dtype() const { return handle_->dtype; }
const Shape& Table::shape() const { return handle_->shape; }
size_t Table::row_elements() const { return handle_->row_elements; }
const Policy& Table::policy() const { return handle_->policy; }
bool Table::created() const { return handle_->created; }

absl::Status Table::Pull(Ids ids, const MutableTensorView& out) const {
  return RunOne(*core_, Operation::Fetch(Kind::kPull, handle_, ids, out));
}

absl::Status Table::PullPooled(const Bags& bags, const MutableTensorView& out) const {
  return RunOne(*core_, Operation::Pool(handle_, bags, out));
}

absl::Status Table::Push(Ids ids, const TensorView& values, const PushOptions& options) const {
  return RunOne(*core_, Operation::Send(Kind::kPush, handle_, ids, values, options));
}

absl::Status Table::Read(Ids ids, const MutableTensorView& out) const {
  return RunOne(*core_, Operation::Fetch(Kind::kRead, handle_, ids, out));
}

absl::Status Table::Assign(Ids ids, const TensorView& values) const {
  return RunOne(*core_, Operation::Send(Kind::kAssign, handle_, ids, values));
}

Future Table::PullAsync(Ids ids, const MutableTensorView& out) const {
  return core_->RunAsync({Operation::Fetch(Kind::kPull, handle_, ids, out)});
}

Future Table::PullPooledAsync(const Bags& bags, const MutableTensorView& out) const {
  return core_->RunAsync({Operation::Pool(handle_, bags, out)});
}

Future Table::PushAsync(Ids ids, const TensorView& values, const PushOptions& options) const {
  return core_->RunAsync({Operation::Send(Kind::kPush, handle_, ids, values, options)});
}

Future Table::ReadAsync(Ids ids, const MutableTensorView& out) const {
  return core_->RunAsync({Operation::Fetch(Kind::kRead, handle_, ids, out)});
}

Future Table::AssignAsync(Ids ids, const TensorView& values) const {
  return core_->RunAsync({Operation::Send(Kind::kAssign, handle_, ids, values)});
}

absl::StatusOr<int64_t> Table::CountNonzero() const {
  Operation operation{Kind::kCountNonzero, handle_};
  RF_RETURN_IF_ERROR(core_->Run({&operation, 1}));
  return operation.count;
}

absl::Status Table::SetPushHandler(const Handler& handler) const {
  return ChangePushHandler(*core_, handle_, handler, HandlerChange::MODE_SET);
}

absl::Status Table::ClaimPushHandler(const Handler& handler) const {
  return ChangePushHandler(*core_, handle_, handler, HandlerChange::MODE_CLAIM);
}

absl::Status Table::SuggestPushHandler(const Handler& handler) const {
  return ChangePushHandler(*core_, handle_, handler, HandlerChange::MODE_SUGGEST);
}

absl::Status Table::SetPullHandler(const Handler& handler) const {
  absl::Status status = PullRule::From(handler, dtype()).status();
  if (status.ok()) {
    status = SetHandler(*core_, handle_, handler, &v1::ChangeRequest::mutable_set_pull_handler);
  }
  return Annotate(status, "set the pull handler of ", Quote(name()));
}

absl::Status Table::MakeReadOnly() const { return SetPushHandler({kReadOnlyHandler}); }

absl::Status Table::SetCache(const CacheOptions& options) const {
  return Annotate(ReplaceCache(*core_, handle_, options), "cache ", Quote(name()));
}

CacheStats Table::cache_stats() const {
  const std::shared_ptr<RowCache> cache = core_->caches().Find(*handle_);
  return cache == nullptr ? CacheStats() : cache->stats();
}

absl::StatusOr<Table> Table::State(const std::string& state_name) const {
  RF_ASSIGN_OR_RETURN(const v1::Table table, FetchTableRecord(*core_, *handle_));
  for (const v1::Table::State& state : table.state()) {
    if (state.name() != state_name) continue;
    auto handle = std::make_shared<TableHandle>(*handle_);
    handle->state = state_name;
    handle->shape = {rows()};
    handle->shape.insert(handle->shape.end(), state.row_shape().begin(), state.row_shape().end());
    handle->row_elements = RowElements(handle->shape);
    handle->dtype = static_cast<DType>(state.dtype());
    return Table(core_, std::move(handle));
  }
  return NotFound("the push handler of ", Quote(name()), " keeps no state ", Quote(state_name));
}

absl::StatusOr<TableInfo> Table::Describe() const {
  RF_ASSIGN_OR_RETURN(const v1::Table table, FetchTableRecord(*core_, *handle_));
  return ToTableInfo(table);
}

}  // namespace rowfleet
