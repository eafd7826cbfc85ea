#include "kernels/gather.h"

#include <atomic>
#include <thread>

#include "kernels/arithmetic.h"
#include "kernels/racy_reads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gather.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/highway.h>

#include "kernels/copy_row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

// A writer holds a row for well under a microsecond unless it has lost its core, so after a few
// tries the reader yields its own core.
constexpr int kSpinningTries = 16;
constexpr int kTries = 64;

bool GatherRows(const RowArray& source, const RowVersions& versions, std::span<const LocalRow> rows,
                std::span<const Position> positions, std::byte* out) {
  const std::byte* const data = source.data;
  const size_t row_bytes = source.row_bytes();
  const bool scatters = positions.size() * row_bytes >= kUncachedOutputBytes;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kPrefetchDistance < rows.size()) {
      PrefetchRow(data + Raw(rows[i + kPrefetchDistance]) * row_bytes, row_bytes);
      // The hardware does not foresee scattered targets, and reads each line before it writes it.
      if (scatters) PrefetchRow(out + positions[i + kPrefetchDistance] * row_bytes, row_bytes);
    }
    const LocalRow row = rows[i];
    std::byte* target = out + (positions.empty() ? i : positions[i]) * row_bytes;
    for (int tries = 1;; ++tries) {
      const uint32_t version = versions.BeginRead(row);
      if (version % 2 == 0) CopyRow(data + Raw(row) * row_bytes, row_bytes, target);
      if (HWY_LIKELY(versions.EndRead(row, version))) break;
      if (tries == kTries) return false;
      if (tries >= kSpinningTries) std::this_thread::yield();
    }
  }
  return true;
}

template <typename T>
int64_t CountTyped(const std::byte* data, size_t elements) {
  int64_t count = 0;
  for (size_t i = 0; i < elements; ++i) count += LoadElement<T>(data, i) != 0 ? 1 : 0;
  return count;
}

int64_t CountElements(const std::byte* data, DType dtype, size_t elements) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) { return &CountTyped<T>; })(
      data, elements);
}

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rowfleet {

HWY_EXPORT(GatherRows);
HWY_EXPORT(CountElements);

bool Gather(const RowArray& source, const RowVersions& versions, std::span<const LocalRow> rows,
            std::span<const Position> positions, std::byte* out) {
  const RacyReads racy;
  return HWY_DYNAMIC_DISPATCH(GatherRows)(source, versions, rows, positions, out);
}

int64_t CountNonzero(const RowArray& source, ThreadPool& pool) {
  constexpr size_t kTaskElements = size_t{1} << 22;
  const size_t elements = source.rows * source.row_elements;
  std::atomic<int64_t> count = 0;
  pool.Run(static_cast<int>((elements + kTaskElements - 1) / kTaskElements), [&](int task) {
    const size_t first = task * kTaskElements;
    count += HWY_DYNAMIC_DISPATCH(CountElements)(source.data + first * SizeOf(source.dtype),
                                                 source.dtype,
                                                 std::min(kTaskElements, elements - first));
  });
  return count;
}

}  // namespace rowfleet
#endif
