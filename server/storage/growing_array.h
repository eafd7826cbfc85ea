// GrowingArray is memory of a keyed table that starts empty, and grows at its end with zeros.
//
// On the host it is a range of a segment that is as large as the table could ever be, and that has
// RAM behind only its start. So it never moves, and to the kernels it is one array like any other.
// On a GPU it is replaced by a larger copy.
//
// Threads: calls of GrowTo() must not overlap. On the host the other methods, and the use of the
// memory, may overlap with it. On a GPU they may not.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "kernels/device.h"
#include "net/shm/segment.h"
#include "server/runtime/memory_budget.h"

namespace rowfleet {

class GrowingArray {
 public:
  // The range starts at `offset`, and both its ends are multiples of Segment::kHugePage. `budget`
  // must outlive this object.
  GrowingArray(std::shared_ptr<Segment> segment, size_t offset, MemoryBudget& budget)
      : segment_(std::move(segment)), offset_(offset), budget_(&budget) {}

  // `gpu` must outlive this object.
  explicit GrowingArray(Device& gpu) : gpu_(&gpu) {}

  std::byte* data() const { return gpu_ != nullptr ? block_.get() : segment_->data() + offset_; }
  size_t bytes() const { return bytes_; }

  // How much of the host's memory GrowTo() would take.
  size_t HostBytesFor(size_t bytes) const;

  // Counts against the budget, but does not ask it. It fails only if the system refuses.
  absl::Status GrowTo(size_t bytes);

 private:
  absl::Status GrowOnGpu(size_t bytes);

  std::atomic<size_t> bytes_ = 0;

  const std::shared_ptr<Segment> segment_ = nullptr;
  const size_t offset_ = 0;
  MemoryBudget* const budget_ = nullptr;
  std::vector<MemoryBudget::Reservation> reservations_;

  Device* const gpu_ = nullptr;
  std::shared_ptr<std::byte> block_;
};

// The address space that one keyed table reserves, as a part of what all of this process's may.
class AddressShare {
 public:
  // At most `wanted` bytes. It is less once many tables have taken theirs, or under `ulimit -v`.
  explicit AddressShare(uint64_t wanted);
  ~AddressShare();
  AddressShare(const AddressShare&) = delete;
  AddressShare& operator=(const AddressShare&) = delete;

  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_;
};

}  // namespace rowfleet
