// Turns a shard into the SnapshotPiece messages of state.proto, and back: first a head, and then
// ranges of rows. A joining copy installs them, and `rowfleet verify` sums them. No mutation may be
// applied to the shard during any of these calls.
#pragma once

#include <deque>
#include <optional>

#include "rowfleet/v1/state.pb.h"
#include "server/replication/transport/log_payload.h"
#include "server/storage/keyed_row_store.h"
#include "server/storage/shard.h"
#include "server/storage/table_builder.h"

namespace rowfleet {

// Consecutive local rows of one table, in all of its arrays.
using TableRange = v1::SnapshotPiece::Range;

// Walks the tables that a shard had when the cursor was made, and skips those dropped since.
class RangeCursor {
 public:
  explicit RangeCursor(const Shard& shard);

  // The next range, with about `bytes` of rows and their state, and at least one row. Gives nothing
  // at the end. A range of a keyed table is longer by as much as the table has grown since the one
  // before, so that the walk ends. An empty keyed table has one range, of no rows.
  std::optional<TableRange> Next(const Shard& shard, size_t bytes);

  // For a joining copy, call this after each Next(). It gives the slots of the earlier ranges of a
  // keyed table that have been written since they were last given.
  std::vector<LocalRow> TakeChangedSlots(const Shard& shard, const TableRange& range);

 private:
  std::deque<TableId> tables_;
  int64_t next_row_ = 0;
  int64_t known_rows_ = 0;  // The table's size at the range before.
  std::shared_ptr<SlotChanges> changes_;
};

// Adds the shard's policies, table specs and metadata to `head`, in which the caller has put the
// state that lies outside the shard. Equal states give equal bytes.
absl::StatusOr<LogPayloadPtr> CaptureHead(Shard& shard, v1::SnapshotPiece::Head head);
absl::StatusOr<LogPayloadPtr> CaptureRange(const Shard& shard, const TableRange& range,
                                           BufferPool& buffers,
                                           std::span<const LocalRow> changed_slots = {});

// InstallHead() needs an empty shard. The ranges of each table must then be installed in order.
absl::Status InstallHead(const v1::SnapshotPiece::Head& head, const LogPayload& piece,
                         const TableBuilder& builder, Shard& shard);
absl::Status InstallRange(const TableRange& range, const LogPayload& piece, Shard& shard);

}  // namespace rowfleet
