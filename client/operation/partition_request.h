// A PartitionRequest is the part of an Operation that goes to one partition. This file splits it
// into chunks, builds each chunk's header, and copies the replies into the caller's buffer. It does
// no I/O: PartitionStream sends the chunks.
//
// A chunk is the unit that a server applies and deduplicates, and usually travels as one
// RowsRequest message. Only the thread that runs the operation may use its requests.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "client/operation/operation.h"
#include "client/operation/row_cache.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

struct PartitionRequest {
  // `positions` selects the chunk's ids, and `targets` the rows of the operation's `out` that its
  // replies fill. Both point into the PartitionRequest's vectors.
  struct Chunk {
    std::span<const Position> positions;
    std::span<const Position> targets;
  };

  // Reorders `positions` and splits them into one or more chunks.
  //
  // A write keeps all occurrences of an id in one chunk, in their original order, so that an
  // optimizer gets them together. A pooled pull keeps each bag in one chunk. A read asks for each
  // distinct id only once, if that saves time.
  std::vector<Chunk> SplitIntoChunks(size_t chunk_bytes);

  // Copies the rows that a deduplicated read has received to the positions of their repeats, while
  // they are still in the CPU's cache and the server gathers the next ones. The first `bytes` bytes
  // of `chunk`, and all earlier chunks, must have arrived.
  void CopyRepeats(const Chunk& chunk, size_t bytes);

  Operation* operation;
  std::vector<Position> positions;  // Indices into the operation's ids and rows.
  std::vector<Position> sums = {};  // For a pooled pull: a row of `out` for each bag.
  // The repeats that a read dropped, in ascending order: (index in `positions` of the row to copy,
  // position of the repeat).
  std::vector<std::pair<Position, Position>> copies = {};
  size_t copies_made = 0;
  std::unique_ptr<RowCache::Lookup> cached = nullptr;  // `positions` are then only its misses.
  bool finished = false;
};

// On the wire, the rows at `positions` of a buffer are concatenated. For bytes [first, first +
// count) of that concatenation, this calls visit(offset in the buffer, length) once for each
// contiguous extent.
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

// Builds the header of one of a request's `chunk_count` chunks. The caller sets `acknowledged` and
// `more`.
v1::RowsRequest::Header RequestHeader(const Operation& operation,
                                      const v1::SessionReply& session_info, uint32_t chunk_index,
                                      uint32_t chunk_count, size_t chunk_bytes);

// Copies a reply's rows to the rows `targets` of the operation's `out`, widening 16-bit floats if
// the server cast them. `received` counts the bytes written for this chunk so far. Fails if the
// reply has the wrong dtype or size.
absl::Status CopyReplyRows(const ReplyView& reply, const Operation& operation,
                           std::span<const Position> targets, size_t& received);

// The same for an operation with an Inquiry, whose replies are kept as they are.
void AppendToInquiry(const ReplyView& reply, Inquiry::Reply& whole, size_t& received);

// Records the status, the count and the step's state from the final reply to a chunk.
void RecordFinalReply(const v1::RowsReply::Header& header, int partition, Operation& operation);

}  // namespace rowfleet
