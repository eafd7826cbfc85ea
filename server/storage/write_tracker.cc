#include "server/storage/write_tracker.h"

#include <algorithm>

#include "kernels/racy_reads.h"

namespace rowfleet {

void WriteTracker::BeforeWrite(std::span<const LocalRow> rows) {
  MutexLock lock(mutex_);
  if (!since_last_) return;
  absl::Status status;
  try {
    std::vector<LocalRow> needed;
    for (const LocalRow row : rows) {
      if (Raw(row) >= since_last_->limit()) {
        has_grown_ = true;
      } else if (since_last_->Insert(row) && open_ != nullptr && open_->Needs(row)) {
        needed.push_back(row);
      }
    }
    if (!needed.empty()) status = open_->Keep(needed);
  } catch (const std::bad_alloc&) {
    last_ = base_ = SnapshotId::kNone;
    status = absl::ResourceExhaustedError("the server is out of memory");
  }
  if (!status.ok()) std::exchange(open_, nullptr)->buffer_.Fail(status);
}

bool WriteTracker::IsUnchangedSince(SnapshotId snapshot) const {
  MutexLock lock(mutex_);
  if (snapshot == SnapshotId::kNone || !since_last_ || since_last_->size() > 0 || has_grown_)
    return false;
  return snapshot == last_ || (snapshot == base_ && from_base_to_last_->size() == 0);
}

std::shared_ptr<const RowSet> WriteTracker::Open(ArraySnapshot& snapshot,
                                                 const SnapshotRequest& request, int64_t rows) {
  RowSet none(rows);
  MutexLock lock(mutex_);
  std::shared_ptr<RowSet> written;
  if (request.previous != SnapshotId::kNone && since_last_ &&
      (request.previous == last_ || request.previous == base_)) {
    if (since_last_->limit() == rows) {
      written = std::make_shared<RowSet>(*std::move(since_last_));
    } else {
      written = std::make_shared<RowSet>(rows);
      written->InsertAllAndNewer(*since_last_);
    }
    if (request.previous != last_) written->InsertAllAndNewer(*from_base_to_last_);
  }
  since_last_ = std::move(none);
  has_grown_ = false;
  from_base_to_last_ = written;
  base_ = written != nullptr ? request.previous : SnapshotId::kNone;
  last_ = request.id;
  if (ArraySnapshot* const earlier = std::exchange(open_, &snapshot))
    earlier->buffer_.Fail(absl::UnavailableError("a later save has begun"));
  return written;
}

SavedArray SavedHostArray(const std::string& tensor, const RowArray& rows, WriteTracker& tracker) {
  const auto copy = [rows](std::span<const LocalRow> some, std::byte* out) {
    const RacyReads racy;
    const size_t row_bytes = rows.row_bytes();
    for (const LocalRow row : some)
      out = std::copy_n(rows.data + Raw(row) * row_bytes, row_bytes, out);
    return absl::OkStatus();
  };
  const Shape shape = {rows.rows, static_cast<int64_t>(rows.row_elements)};
  return {tensor, ArraySpec::Of({tensor, rows.dtype, shape}), rows.rows, &tracker, copy};
}

ArraySnapshot::ArraySnapshot(std::shared_ptr<const RowStore> store, SavedArray array,
                             const SnapshotRequest& request, SnapshotBuffer& buffer)
    : store_(std::move(store)),
      array_(std::move(array)),
      tracker_(*array_.tracker),
      buffer_(buffer) {
  const std::shared_ptr<const RowSet> written = tracker_.Open(*this, request, array_.rows);
  // A row of an incremental snapshot is stored with its number, so many cost more than the whole.
  const size_t row_bytes = spec().row_bytes();
  if (request.incremental && written != nullptr &&
      written->size() * (row_bytes + sizeof(LocalRow)) < array_.rows * row_bytes) {
    only_ = written;
  }
}

ArraySnapshot::~ArraySnapshot() {
  MutexLock lock(tracker_.mutex_);
  if (tracker_.open_ == this) tracker_.open_ = nullptr;
}

std::vector<LocalRow> ArraySnapshot::RowsFrom(int64_t first, size_t most) const {
  if (is_incremental()) return only_->From(first, most);
  std::vector<LocalRow> rows(std::min<size_t>(most, array_.rows - first));
  for (LocalRow& row : rows) row = LocalRow{first++};
  return rows;
}

absl::Status ArraySnapshot::Read(std::span<const LocalRow> rows, std::byte* out) {
  // The copy needs no lock: until `next_row_` moves, a writer keeps a row before it changes it.
  absl::Status status = array_.copy(rows, out);
  MutexLock lock(tracker_.mutex_);
  // A row is being written without pause, and the lock holds the next write back.
  if (absl::IsAborted(status)) status = array_.copy(rows, out);
  RF_RETURN_IF_ERROR(status);
  next_row_ = Raw(rows.back()) + 1;
  return buffer_.status();
}

std::vector<KeptRows> ArraySnapshot::TakeKept(size_t most_bytes) {
  std::vector<KeptRows> taken;
  MutexLock lock(tracker_.mutex_);
  for (size_t bytes = 0; !kept_.empty() && bytes < most_bytes; kept_.pop_front()) {
    bytes += kept_.front().rows.size() * (sizeof(LocalRow) + spec().row_bytes());
    taken.push_back(std::move(kept_.front()));
  }
  return taken;
}

bool ArraySnapshot::Needs(LocalRow row) const {
  return Raw(row) >= next_row_ && (only_ == nullptr || only_->Contains(row));
}

absl::Status ArraySnapshot::Keep(std::span<const LocalRow> rows) {
  while (!rows.empty()) {
    RF_ASSIGN_OR_RETURN(KeptRows kept, buffer_.Allocate(rows.size(), spec().row_bytes()));
    std::ranges::copy(rows.first(kept.rows.size()), kept.rows.begin());
    RF_RETURN_IF_ERROR(array_.copy(kept.rows, kept.values));
    rows = rows.subspan(kept.rows.size());
    kept_.push_back(std::move(kept));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
