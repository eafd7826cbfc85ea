// Snapshots of a RowStore's arrays, by copy-on-write of single rows.
//
// Each array has a WriteTracker, which its store tells of every row that it is about to write. The
// tracker keeps a dirty bit for each row, from the array's first snapshot on. The bit says both
// that the next incremental snapshot must have the row, and that the open ArraySnapshot, if there
// is one, has already been given the row's old value. Rows that a keyed table has added since the
// last snapshot have no bit: they count as written, and the open snapshot does not have them.
//
// Threads: writers must be kept out while an ArraySnapshot is constructed. One thread then reads
// it, while they go on. A writer never waits for the reader's progress.
//
// Invariant: a tracker compares only with snapshots that it has taken itself. So a new array, a
// copy that has taken over, and a previous snapshot that it does not know all give every row.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "server/storage/row_set.h"
#include "server/storage/row_store.h"
#include "server/storage/snapshot_buffer.h"

namespace rowfleet {

// Chosen at random for each save, and the same for all its arrays.
enum class SnapshotId : uint64_t { kNone = 0 };

struct SnapshotRequest {
  SnapshotId id;
  SnapshotId previous = SnapshotId::kNone;  // The last one that reached a complete checkpoint.
  bool incremental = false;  // Leave out the rows that have not been written since `previous`.
};

class ArraySnapshot;

class WriteTracker {
 public:
  // The store calls this just before it writes `rows`, which may have repeats.
  void BeforeWrite(std::span<const LocalRow> rows);

  bool IsUnchangedSince(SnapshotId snapshot) const;

 private:
  friend class ArraySnapshot;

  // Makes `snapshot` the open one. Gives the rows written since `request.previous`, or null if
  // those are unknown.
  std::shared_ptr<const RowSet> Open(ArraySnapshot& snapshot, const SnapshotRequest& request,
                                     int64_t rows);

  mutable Mutex mutex_;
  ArraySnapshot* open_ ABSL_GUARDED_BY(mutex_) = nullptr;

  // A server does not hear whether a save was completed. So it remembers its last snapshot and the
  // one on which that built, and the next request names whichever counts.
  SnapshotId last_ ABSL_GUARDED_BY(mutex_) = SnapshotId::kNone;
  SnapshotId base_ ABSL_GUARDED_BY(mutex_) = SnapshotId::kNone;
  std::optional<RowSet> since_last_ ABSL_GUARDED_BY(mutex_);
  bool has_grown_ ABSL_GUARDED_BY(mutex_) = false;  // Since the last snapshot.
  std::shared_ptr<const RowSet> from_base_to_last_ ABSL_GUARDED_BY(mutex_);  // Null if unknown.
};

// A SavedArray for host memory that has no sequence counters. A copy of a row may be torn, but only
// after `tracker` has kept the row's old value.
SavedArray SavedHostArray(const std::string& tensor, const RowArray& rows, WriteTracker& tracker);

// One array as it was at one moment, to be read once, in the order of its rows.
class ArraySnapshot {
 public:
  // Fails the buffer of any snapshot of this array that is still open. `buffer` must outlive this
  // object.
  ArraySnapshot(std::shared_ptr<const RowStore> store, SavedArray array,
                const SnapshotRequest& request, SnapshotBuffer& buffer);
  ~ArraySnapshot();
  ArraySnapshot(const ArraySnapshot&) = delete;
  ArraySnapshot& operator=(const ArraySnapshot&) = delete;

  const std::string& tensor() const { return array_.tensor; }
  const ArraySpec& spec() const { return array_.spec; }

  // Whether it has only the rows that were written since the previous snapshot.
  bool is_incremental() const { return only_ != nullptr; }
  int64_t array_rows() const { return array_.rows; }
  int64_t size() const { return is_incremental() ? only_->size() : array_.rows; }

  // The first `most` of its rows that are not below `first`.
  std::vector<LocalRow> RowsFrom(int64_t first, size_t most) const;

  // Copies the next of its rows to `out`, as they are now. Those that have been written since the
  // snapshot must then be replaced by their old values, from TakeKept(). ABORTED means try again.
  absl::Status Read(std::span<const LocalRow> rows, std::byte* out);

  // Hands over about `most_bytes` of the old values that writers have kept, or all if there are
  // fewer. A row is kept at most once, and not after Read() has passed it.
  std::vector<KeptRows> TakeKept(size_t most_bytes);

 private:
  friend class WriteTracker;

  // These two are called with the tracker's mutex, which guards `next_row_` and `kept_`.
  bool Needs(LocalRow row) const;
  absl::Status Keep(std::span<const LocalRow> rows);

  const std::shared_ptr<const RowStore> store_;
  const SavedArray array_;

  WriteTracker& tracker_;
  SnapshotBuffer& buffer_;
  std::shared_ptr<const RowSet> only_;  // Null for all rows.
  int64_t next_row_ = 0;
  std::deque<KeptRows> kept_;
};

}  // namespace rowfleet
