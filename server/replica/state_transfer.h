// A shard as the pieces of state.proto: for a joiner, and to be summed. Nothing is applied to the
// shard during any of these calls.
#pragma once

#include <deque>
#include <optional>

#include "rowfleet/v1/state.pb.h"
#include "server/replication/transport/log_payload.h"
#include "server/storage/shard.h"
#include "server/storage/table_builder.h"

namespace rowfleet {

// Consecutive local rows of one table, in all of its arrays.
using TableRange = v1::SnapshotPiece::Range;

// Goes through the tables that a shard had when this was made, but for those dropped since.
class RangeCursor {
 public:
  explicit RangeCursor(const Shard& shard);

  // About `bytes` of rows and their state, and one row at least.
  std::optional<TableRange> Next(const Shard& shard, size_t bytes);

 private:
  std::deque<TableId> tables_;
  int64_t next_row_ = 0;
};

// `head` has what the shard does not know. Equal states give equal bytes.
absl::StatusOr<LogPayloadPtr> CaptureHead(Shard& shard, v1::SnapshotPiece::Head head);
absl::StatusOr<LogPayloadPtr> CaptureRange(const Shard& shard, const TableRange& range,
                                           BufferPool& buffers);

// Into an empty shard.
absl::Status InstallHead(const v1::SnapshotPiece::Head& head, const LogPayload& piece,
                         const TableBuilder& builder, Shard& shard);
absl::Status InstallRange(const TableRange& range, const LogPayload& piece, Shard& shard);

}  // namespace rowfleet
