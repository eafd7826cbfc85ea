#include "server/graph/fleet_reader.h"

#include <cstring>

#include "net/rpc/retry.h"
#include "net/wire/rows_codec.h"
#include "partition/router.h"

namespace rowfleet {

absl::StatusOr<std::string> FleetReader::AskPrimary(int partition, const v1::RowsRequest& request) {
  constexpr Method<v1::RowsRequest, v1::RowsReply> kExchange{kExchangePath};
  constexpr Duration kPatience = std::chrono::seconds(10);
  for (Retry retry(kPatience);;) {
    const int server = resolver_.Find(partition).server;
    absl::StatusOr<v1::RowsReply> reply =
        std::move(channels_.Ask({server}, kExchange, {request},
                                {After(kPatience), &stopping_, resolver_.Watch(server)})[0]);
    const absl::Status status = reply.ok() ? StatusOf(reply->header()) : reply.status();
    if (status.ok()) return std::move(*reply->mutable_rows());
    if (!absl::IsUnavailable(status) && !IsAtLimit(status)) return status;
    RF_RETURN_IF_ERROR(resolver_.NoteFailure(partition));
    const std::optional<Time> next_try = retry.NextTry();
    // Not UNAVAILABLE, which would tell the client that this server is the one that has failed.
    if (!next_try || stopping_.WaitUntil(*next_try)) return Aborted(status.message());
  }
}

absl::Status FleetReader::Read(TableId table, const Policy& policy, size_t row_bytes,
                               std::span<const int64_t> ids, std::byte* out) {
  const std::vector<std::vector<Position>> split = Router(policy).Split(ids);
  for (int partition = 0; partition < std::ssize(split); ++partition) {
    const std::vector<Position>& positions = split[partition];
    if (positions.empty()) continue;
    v1::RowsRequest request;
    request.mutable_header()->set_operation(v1::RowsRequest::OPERATION_READ);
    request.mutable_header()->set_generation(Raw(generation_));
    request.mutable_header()->set_table_id(Raw(table));
    request.mutable_header()->set_reply_bytes(kMaxChunkBytes);
    for (const Position position : positions)
      request.mutable_ids()->append(reinterpret_cast<const char*>(&ids[position]), sizeof(int64_t));
    RF_ASSIGN_OR_RETURN(const std::string rows, AskPrimary(partition, request));
    if (rows.size() != positions.size() * row_bytes)
      return Internal("a server sent ", rows.size(), " bytes for ", positions.size(), " rows");
    for (size_t i = 0; i < positions.size(); ++i)
      std::memcpy(out + positions[i] * row_bytes, &rows[i * row_bytes], row_bytes);
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
