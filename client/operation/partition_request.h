// One partition's part of an operation, and how it is cut into requests.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "client/operation/operation.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

struct PartitionRequest {
  // One request: its ids, and where in the operation's `out` the rows of its replies go.
  struct Chunk {
    std::span<const Position> positions;
    std::span<const Position> targets;
  };

  // Orders and cuts `positions` for the network, into one piece at least.
  //
  // A write keeps all occurrences of an id in one request, in their order, so that an optimizer
  // gets them together, and a pooled pull keeps each bag in one. A read asks for each id once,
  // where that pays.
  std::vector<Chunk> SplitIntoChunks(size_t chunk_bytes);

  // For a read that has `bytes` of the rows of `chunk`, and all before them: fills in the repeats
  // of those, while they are in the cache and the server gathers the next.
  void CopyRepeats(const Chunk& chunk, size_t bytes);

  Operation* operation;
  std::vector<Position> positions;  // Into the operation's ids and rows.
  std::vector<Position> sums = {};  // For a pooled pull: a row of `out` for each bag.
  std::vector<std::pair<Position, Position>> copies = {};  // (index in `positions`, to), ascending.
  size_t copies_made = 0;
  bool finished = false;
};

// Joined, the rows at `positions` of a buffer are a run of bytes on the wire. This calls
// visit(offset in the buffer, length) for `count` bytes of that run, starting at `first`.
template <typename Visitor>
void ForEachExtent(std::span<const Position> positions, size_t row_bytes, size_t first,
                   size_t count, Visitor visit) {
  if (count == 0) return;
  size_t row = first / row_bytes;
  size_t skip = first % row_bytes;
  while (count > 0) {
    const size_t offset = positions[row] * row_bytes + skip;
    size_t length = row_bytes - std::exchange(skip, 0);
    for (++row; length < count && positions[row] == positions[row - 1] + 1; ++row) {
      length += row_bytes;
    }
    length = std::min(length, count);
    visit(offset, length);
    count -= length;
  }
}

// The header of chunk `chunk_index` of a share's `chunk_count`, but for `acknowledged` and `more`.
v1::RowsRequest::Header RequestHeader(const Operation& operation,
                                      const v1::SessionReply& session_info, uint32_t chunk_index,
                                      uint32_t chunk_count, size_t chunk_bytes);

// Copies a reply's rows to `targets` of the operation's `out`, widening them if they were cast.
// `received` counts the bytes that the request has put there. An error if the reply does not fit.
absl::Status CopyReplyRows(const ReplyView& reply, const Operation& operation,
                           std::span<const Position> targets, size_t& received);

// Notes the last reply to a request.
void RecordFinalReply(const v1::RowsReply::Header& header, int partition, Operation& operation);

}  // namespace rowfleet
