#include "server/storage/write_tracker.h"

#include <algorithm>

namespace rowfleet {

void WriteTracker::BeforeWrite(std::span<const LocalRow> rows) {
  MutexLock lock(mutex_);
  if (!since_last_) return;
  absl::Status status;
  try {
    std::vector<LocalRow> needed;
    for (const LocalRow row : rows) {
      if (Raw(row) >= since_last_->limit()) {
        last_ = base_ = SnapshotId::kNone;  // The array has grown.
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
  if (snapshot == SnapshotId::kNone || !since_last_ || since_last_->size() > 0) return false;
  return snapshot == last_ || (snapshot == base_ && from_base_to_last_->size() == 0);
}

std::shared_ptr<const RowSet> WriteTracker::Open(ArraySnapshot& snapshot,
                                                 const SnapshotRequest& request, int64_t rows) {
  RowSet none(rows);
  MutexLock lock(mutex_);
  std::shared_ptr<RowSet> written;
  if (request.previous != SnapshotId::kNone && since_last_ && since_last_->limit() == rows &&
      (request.previous == last_ || request.previous == base_)) {
    written = std::make_shared<RowSet>(*std::move(since_last_));
    if (request.previous != last_) written->InsertAll(*from_base_to_last_);
  }
  since_last_ = std::move(none);
  from_base_to_last_ = written;
  base_ = written != nullptr ? request.previous : SnapshotId::kNone;
  last_ = request.id;
  if (ArraySnapshot* const earlier = std::exchange(open_, &snapshot))
    earlier->buffer_.Fail(absl::UnavailableError("a later save has begun"));
  return written;
}

ArraySnapshot::ArraySnapshot(std::shared_ptr<const RowStore> store, ArrayIndex array,
                             const SnapshotRequest& request, SnapshotBuffer& buffer)
    : store_(std::move(store)),
      array_(array),
      array_rows_(store_->size()),
      tracker_(store_->tracker(array)),
      buffer_(buffer) {
  const std::shared_ptr<const RowSet> written = tracker_.Open(*this, request, array_rows_);
  // A row of an incremental snapshot is stored with its number, so many cost more than the whole.
  const size_t row_bytes = spec().row_bytes();
  if (request.incremental && written != nullptr &&
      written->size() * (row_bytes + sizeof(LocalRow)) < array_rows_ * row_bytes) {
    only_ = written;
  }
}

ArraySnapshot::~ArraySnapshot() {
  MutexLock lock(tracker_.mutex_);
  if (tracker_.open_ == this) tracker_.open_ = nullptr;
}

std::vector<LocalRow> ArraySnapshot::RowsFrom(int64_t first, size_t most) const {
  if (is_incremental()) return only_->From(first, most);
  std::vector<LocalRow> rows(std::min<size_t>(most, array_rows_ - first));
  for (LocalRow& row : rows) row = LocalRow{first++};
  return rows;
}

absl::Status ArraySnapshot::Copy(std::span<const LocalRow> rows, std::byte* out) const {
  return store_->Gather(array_, spec().PlainLookup(rows, out));
}

absl::Status ArraySnapshot::Read(std::span<const LocalRow> rows, std::byte* out) {
  // The copy needs no lock: until `next_row_` moves, a writer keeps a row before it changes it.
  absl::Status status = Copy(rows, out);
  MutexLock lock(tracker_.mutex_);
  // A row is being written without pause, and the lock holds the next write back.
  if (absl::IsAborted(status)) status = Copy(rows, out);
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
    RF_RETURN_IF_ERROR(Copy(kept.rows, kept.values));
    rows = rows.subspan(kept.rows.size());
    kept_.push_back(std::move(kept));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
