// RowsRequest and RowsReply, read and written in place. The bytes are valid protobuf, but the
// generated classes would copy the rows twice at each end, which is five times slower.
#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "net/wire/buffer_pool.h"
#include "net/wire/frame.h"
#include "rowfleet/v1/rows.pb.h"

namespace rowfleet {

inline constexpr const char* kExchangePath = "/rowfleet.v1.Rows/Exchange";

inline constexpr size_t kMinChunkBytes = 64;
inline constexpr size_t kDefaultChunkBytes = 1000 << 10;
inline constexpr size_t kMaxChunkBytes = 4 << 20;

// What a pooled pull sends with each id, in place of a row.
struct BagTerm {
  uint32_t bag;
  float weight;
};

// `ids` and `rows` point into the frame that this was parsed from.
template <typename Header>
struct RowsMessage {
  Header header;
  Pieces ids;
  Pieces rows;
};

using RequestView = RowsMessage<v1::RowsRequest::Header>;
using ReplyView = RowsMessage<v1::RowsReply::Header>;

absl::StatusOr<RequestView> ParseRequest(const InFrame& frame);
absl::StatusOr<ReplyView> ParseReply(const InFrame& frame);

// These two serve other messages that have a header and rows in the same fields. The first merges
// the header into `header`, and returns the rows. The second does not copy `rows`, which `owner`
// must keep alive.
absl::StatusOr<Pieces> ParseHeaderAndRows(const InFrame& frame,
                                          google::protobuf::MessageLite& header);
OutFrame FrameHeaderAndRows(const google::protobuf::MessageLite& header, Pieces rows,
                            std::shared_ptr<const void> owner);

// A message whose ids and rows are yet to be filled in.
struct RowsDraft {
  OutFrame frame;
  std::byte* ids;
  std::byte* rows;  // Aligned to a cache line.
};

// The rows are `row_bytes` to fill in, and then `more_rows`, which are not copied. The caller gives
// the frame their owner.
RowsDraft DraftRowsMessage(const google::protobuf::MessageLite& header, size_t id_bytes,
                           size_t row_bytes, BufferPool& pool, Pieces more_rows = {});

// The error that a reply carries, or OK.
absl::Status StatusOf(const v1::RowsReply::Header& header);

}  // namespace rowfleet
