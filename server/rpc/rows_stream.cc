#include "server/rpc/rows_stream.h"

#include "base/status.h"
#include "base/system_memory.h"

namespace rowfleet {
namespace {

// A message is of bounded size, but a request may have any number of them. Past an allowance that
// ordinary requests stay within, the request counts against the memory budget.
void ReserveFor(const InFrame& frame, const RequestView& part, ReceivedRequest& request,
                MemoryBudget& budget) {
  constexpr size_t kFrameOverhead = 64 << 10;  // A frame can pin one of gRPC's read buffers.
  constexpr size_t kWorkingBytesPerIdByte = 8;
  request.held_bytes += TotalBytes(frame.pieces) + kFrameOverhead;
  request.working_bytes += kWorkingBytesPerIdByte * TotalBytes(part.ids) + TotalBytes(part.rows);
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

}  // namespace

absl::StatusOr<std::optional<ReceivedRequest>> ReadRequest(ServerStream& stream,
                                                           MemoryBudget& budget) {
  ReceivedRequest request;
  for (bool first = true, more = true; more; first = false) {
    std::optional<InFrame> frame = stream.Read();
    if (!frame) return std::optional<ReceivedRequest>();
    RF_ASSIGN_OR_RETURN(RequestView part, ParseRequest(*frame));
    more = part.header.more();
    if (first) request.header = std::move(part.header);
    if (request.refusal.ok()) ReserveFor(*frame, part, request, budget);
    if (!request.refusal.ok()) continue;
    request.ids.insert(request.ids.end(), part.ids.begin(), part.ids.end());
    request.rows.insert(request.rows.end(), part.rows.begin(), part.rows.end());
    request.frames.push_back(*std::move(frame));
  }
  return std::optional(std::move(request));
}

void ReplyWriter::Send(const absl::Status& status, Header header) {
  header.set_code(static_cast<int>(status.code()));
  if (!status.ok()) header.set_message(MessageOf(status));
  Send(Draft(header, 0));
}

}  // namespace rowfleet
