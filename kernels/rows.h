// A shard's rows as the kernels see them, and the counters that keep each row whole.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/ids.h"
#include "rowfleet/dtype.h"

namespace rowfleet {

// A sequence lock for each stripe of rows. A counter is odd while one of its rows is being
// written, so a reader that finds the same even value before and after its copy has a whole row.
// Each stripe has one writer at a time. Other processes read this through shared memory.
class RowVersions {
 public:
  static constexpr int kStripeBits = 12;
  static constexpr uint32_t kStripes = 1U << kStripeBits;

  // Hashed, so that neither runs nor strides of rows gather in one thread's stripes.
  static uint32_t StripeOf(LocalRow row) {
    return static_cast<uint64_t>(row) * 0x9e3779b97f4a7c15U >> (64 - kStripeBits);
  }

  void BeginWrite(LocalRow row) {
    std::atomic<uint32_t>& counter = counters_[StripeOf(row)];
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
  }

  void EndWrite(LocalRow row) {
    std::atomic<uint32_t>& counter = counters_[StripeOf(row)];
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  uint32_t BeginRead(LocalRow row) const {
    return counters_[StripeOf(row)].load(std::memory_order_acquire);
  }

  // Whether what was read since BeginRead() gave `version` is whole.
  bool EndRead(LocalRow row, uint32_t version) const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return version % 2 == 0 && counters_[StripeOf(row)].load(std::memory_order_relaxed) == version;
  }

 private:
  std::array<std::atomic<uint32_t>, kStripes> counters_{};
};

// The dtype of Exact<T>, in arithmetic.h.
constexpr DType ExactDType(DType dtype) {
  if (!IsFloating(dtype)) return DType::kInt64;
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// [rows, row_elements], in the memory of the host or of a GPU. Owns nothing.
struct RowArray {
  std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  size_t row_elements = 0;

  size_t row_bytes() const { return row_elements * SizeOf(dtype); }

  // Up to `count` rows from `first` on.
  RowArray Slice(int64_t first, int64_t count) const {
    return {data + first * row_bytes(), dtype, std::min(count, rows - first), row_elements};
  }
};

// Random rows miss the cache, so loops ask for the row this many places ahead.
inline constexpr size_t kPrefetchDistance = 16;

// An output of this size is not in the cache, so loops that scatter rows prefetch their targets.
inline constexpr size_t kUncachedOutputBytes = 8 << 20;

// The same for a row in each of several arrays.
constexpr size_t PrefetchDistanceFor(size_t arrays) {
  return arrays == 1 ? kPrefetchDistance : kPrefetchDistance / 2;
}

// Prefetches into the second-level cache, which can have far more misses under way than the first.
// Past a row's first KiB the hardware follows it by itself.
inline void PrefetchRow(const std::byte* row, size_t row_bytes) {
  const size_t bytes = std::min<size_t>(row_bytes, 1024);
  for (size_t offset = 0; offset < bytes; offset += 64) {
    __builtin_prefetch(row + offset, 0, 2);
    asm volatile("");  // GCC may drop a loop that does nothing but prefetch.
  }
}

}  // namespace rowfleet
