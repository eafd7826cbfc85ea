#include "server/rpc/rows_stream.h"

#include "base/status.h"
#include "base/system_memory.h"

namespace rowfleet {
namespace {

// A message is of bounded size, but a request may have any number of them. Past an allowance that
// ordinary requests stay within, the request counts against the memory budget.
void ReserveFor(ReceivedRequest& request, MemoryBudget& budget) {
  while (request.held_bytes + request.working_bytes >
         (request.reservations.size() + 1) * MemoryBudget::kAllowance) {
    auto reservation = budget.Reserve(MemoryBudget::kAllowance);
    absl::Status status = reservation.status();
    status.Update(CheckSpareMemory(request.working_bytes));
    if (!status.ok()) {
      request = ReceivedRequest();
      request.refusal = Annotate(status, "cannot hold the whole entry");
      return;
    }
    request.reservations.push_back(*std::move(reservation));
  }
}

void KeepFrame(InFrame frame, const RequestView& part, ReceivedRequest& request) {
  constexpr size_t kFrameOverhead = 64 << 10;  // A frame can pin one of gRPC's read buffers.
  constexpr size_t kWorkingBytesPerIdByte = 8;
  request.held_bytes += TotalBytes(frame.pieces) + kFrameOverhead;
  const size_t widening = request.header.rows_dtype() != 0 ? 2 : 1;
  request.working_bytes +=
      kWorkingBytesPerIdByte * TotalBytes(part.ids) + widening * TotalBytes(part.rows);
  request.ids.insert(request.ids.end(), part.ids.begin(), part.ids.end());
  request.rows.insert(request.rows.end(), part.rows.begin(), part.rows.end());
  request.frames.push_back(std::move(frame));
}

// Gives a reducer that has taken over what has arrived of the request, or null if none applies. The
// ranks of a step are summed as one list, so a rank's own sum would round differently.
std::unique_ptr<RepeatReducer> BeginReducing(ReceivedRequest& request,
                                             const TableFinder& find_table) {
  const v1::RowsRequest::Header& header = request.header;
  const bool assigns = header.operation() == v1::RowsRequest::OPERATION_ASSIGN;
  const bool pushes = header.operation() == v1::RowsRequest::OPERATION_PUSH;
  if (!(assigns || pushes) || header.has_step() || header.rows_dtype() != 0) return nullptr;
  const Shard::TablePtr table = find_table(TableId{header.table_id()});
  if (table == nullptr) return nullptr;
  const absl::StatusOr<ArrayIndex> array = table->FindArray(header.state(), header.row_bytes());
  if (!array.ok() || !RepeatReducer::MostlyRepeats(request.ids)) return nullptr;
  std::unique_ptr<RepeatReducer> reducer =
      RepeatReducer::For(assigns ? UpdateRule() : table->rule, table->store->arrays()[*array]);
  if (reducer == nullptr) return nullptr;
  reducer->Add(std::exchange(request.ids, {}), std::exchange(request.rows, {}));
  request.frames.clear();
  request.working_bytes = 0;
  request.reduction = {table, 0};
  return reducer;
}

absl::Status FinishReducing(RepeatReducer& reducer, ReceivedRequest& request) {
  RF_ASSIGN_OR_RETURN(RepeatReducer::Reduced reduced, reducer.Finish());
  const auto owner = std::make_shared<const RepeatReducer::Reduced>(std::move(reduced));
  request.ids = {std::as_bytes(std::span(owner->ids))};
  request.rows = {owner->values};
  request.frames.push_back({{}, owner});
  request.reduction->ids = reducer.ids_seen();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<ReceivedRequest>> RequestAssembler::Add(InFrame frame) {
  RF_ASSIGN_OR_RETURN(RequestView part, ParseRequest(frame));
  const bool more = part.header.more();
  if (!request_) request_.emplace().header = std::move(part.header);
  if (request_->refusal.ok()) Keep(std::move(frame), part, more);
  if (more) return std::nullopt;
  if (const std::unique_ptr<RepeatReducer> reducer = std::move(reducer_))
    request_->refusal = FinishReducing(*reducer, *request_);
  bytes_ = 0;
  return std::exchange(request_, std::nullopt);
}

void RequestAssembler::Keep(InFrame frame, const RequestView& part, bool more) {
  constexpr size_t kLongRequestBytes = 2 * kMaxChunkBytes;
  ReceivedRequest& request = *request_;
  if (reducer_ != nullptr) {
    reducer_->Add(part.ids, part.rows);
    request.held_bytes = reducer_->held_bytes();
  } else {
    const bool was_long = bytes_ > kLongRequestBytes;
    bytes_ += TotalBytes(frame.pieces);
    KeepFrame(std::move(frame), part, request);
    if (more && !was_long && bytes_ > kLongRequestBytes)
      reducer_ = BeginReducing(request, find_table_);
  }
  ReserveFor(request, budget_);
  if (!request.refusal.ok()) reducer_.reset();
}

void ReplyWriter::SendInParts(Header header, std::span<const std::byte> rows, size_t reply_bytes) {
  const bool more_follows = header.more();
  do {
    const auto part = rows.first(std::min(rows.size(), ReplyBytesFor(reply_bytes)));
    rows = rows.subspan(part.size());
    header.set_more(more_follows || !rows.empty());
    RowsDraft reply = Draft(header, part.size());
    std::ranges::copy(part, reply.rows);
    Send(std::move(reply));
  } while (open_ && !rows.empty());
}

void ReplyWriter::Send(const absl::Status& status, Header header) {
  header.set_code(static_cast<int>(status.code()));
  if (!status.ok()) header.set_message(MessageOf(status));
  Send(Draft(header, 0));
}

}  // namespace rowfleet
