#include "server/storage/snapshot_buffer.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/status.h"

namespace rowfleet {

void SnapshotBuffer::Unmap::operator()(std::byte* data) const { munmap(data, bytes); }

size_t SnapshotBuffer::usual_slab_bytes() const {
  constexpr uint64_t kPage = 4096;
  return std::clamp<uint64_t>(limit_ / 32 / kPage * kPage, kPage, 4 << 20);
}

absl::StatusOr<KeptRows> SnapshotBuffer::Allocate(size_t rows, size_t row_bytes) {
  const auto aligned = [](size_t bytes) { return (bytes + 63) / 64 * 64; };
  const size_t record_bytes = sizeof(LocalRow) + row_bytes;
  MutexLock filling(filling_mutex_);
  if (room_.size() < record_bytes) {
    room_ = {};
    slab_.reset();
    const size_t bytes = std::max(usual_slab_bytes(), aligned(record_bytes));
    Mapping slab;
    {
      MutexLock lock(mutex_);
      RF_ASSIGN_OR_RETURN(slab, TakeSlab(bytes));
    }
    slab_.reset(slab.release(),
                [this, bytes](std::byte* data) { ReturnSlab(Mapping(data, Unmap{bytes})); });
    room_ = {slab_.get(), bytes};
  }
  rows = std::min(rows, room_.size() / record_bytes);
  std::byte* const data = room_.data();
  room_ = room_.subspan(aligned(rows * record_bytes));
  return KeptRows{slab_, {reinterpret_cast<LocalRow*>(data), rows}, data + rows * sizeof(LocalRow)};
}

absl::StatusOr<SnapshotBuffer::Mapping> SnapshotBuffer::TakeSlab(size_t bytes) {
  // The first step is not counted, so that a server that is full of tables can still be saved.
  constexpr uint64_t kStep = 32 << 20;
  if (used_ + bytes > limit_) {
    return ResourceExhausted(
        "rows are pushed faster than the disk takes them, and their old values",
        " have filled the ", FormatBytes(limit_),
        " of --checkpoint-buffer; raise that, or save at a barrier");
  }
  while (used_ + bytes > reserved_ + kStep) {
    RF_ASSIGN_OR_RETURN(
        MemoryBudget::Reservation reservation,
        Annotate(budget_.Reserve(kStep), "keeping the old values of rows that are being pushed"));
    reservations_.push_back(std::move(reservation));
    reserved_ += kStep;
  }
  Mapping slab;
  if (bytes == usual_slab_bytes() && !spare_.empty()) {
    slab = std::move(spare_.back());
    spare_.pop_back();
  } else {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return ResourceExhausted("the server is out of memory");
    madvise(data, bytes, MADV_HUGEPAGE);
    slab = Mapping(static_cast<std::byte*>(data), Unmap{bytes});
  }
  used_ += bytes;
  return slab;
}

void SnapshotBuffer::ReturnSlab(Mapping slab) {
  constexpr size_t kMostSpare = 24;
  const size_t bytes = slab.get_deleter().bytes;
  MutexLock lock(mutex_);
  used_ -= bytes;
  if (bytes == usual_slab_bytes() && spare_.size() < kMostSpare) spare_.push_back(std::move(slab));
}

uint64_t SnapshotBuffer::used() const {
  MutexLock lock(mutex_);
  return used_;
}

void SnapshotBuffer::Fail(const absl::Status& status) {
  MutexLock lock(mutex_);
  status_.Update(status);
}

absl::Status SnapshotBuffer::status() const {
  MutexLock lock(mutex_);
  return status_;
}

}  // namespace rowfleet
