// SnapshotBuffer is the bounded memory in which the snapshots of one save keep the old values of
// rows that are being overwritten.
//
// Threads: any thread may call it. Writers allocate, and the saver frees.
//
// Invariant: Allocate() never waits for room. If there is none it fails, and so does the save.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "base/mutex.h"
#include "server/runtime/memory_budget.h"

namespace rowfleet {

// Some rows of one array, in any order, with the values that they had when a snapshot was taken.
struct KeptRows {
  std::shared_ptr<std::byte> slab;  // It holds the two below.
  std::span<LocalRow> rows;
  std::byte* values;
};

class SnapshotBuffer {
 public:
  // `budget` must outlive this object, and this object all that it allocates.
  SnapshotBuffer(uint64_t limit, MemoryBudget& budget) : limit_(limit), budget_(budget) {}

  // Room for at least one row, and at most `rows`.
  absl::StatusOr<KeptRows> Allocate(size_t rows, size_t row_bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  uint64_t limit() const { return limit_; }
  uint64_t used() const;

  // After an error, an old value has been lost and the snapshots are of no use. The first stands.
  void Fail(const absl::Status& status);
  absl::Status status() const;

 private:
  // Memory comes straight from the kernel. From malloc() it would go back all at once, under a lock
  // that pushes need.
  struct Unmap {
    void operator()(std::byte* data) const;
    size_t bytes;
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  absl::StatusOr<Mapping> TakeSlab(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReturnSlab(Mapping slab) ABSL_LOCKS_EXCLUDED(mutex_);
  size_t usual_slab_bytes() const;

  const uint64_t limit_;
  MemoryBudget& budget_;

  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  uint64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<MemoryBudget::Reservation> reservations_ ABSL_GUARDED_BY(mutex_);
  std::vector<Mapping> spare_ ABSL_GUARDED_BY(mutex_);

  // The slab that is being filled. Its deleter uses the members above, so it is declared last.
  Mutex filling_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  std::span<std::byte> room_ ABSL_GUARDED_BY(filling_mutex_);
  std::shared_ptr<std::byte> slab_ ABSL_GUARDED_BY(filling_mutex_);
};

}  // namespace rowfleet
