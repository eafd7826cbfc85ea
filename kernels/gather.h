// Reading rows while they may be written.
#pragma once

#include <cstddef>
#include <span>

#include "base/ids.h"
#include "base/thread_pool.h"
#include "kernels/rows.h"

namespace rowfleet {

// Copies row rows[i] of `source` to row positions[i] of `out`, or to row i if `positions` is
// empty. Each copy is whole. The wait for a row's writer is bounded: the result is false if one
// stayed busy, and `out` is then unfinished.
[[nodiscard]] bool Gather(const RowArray& source, const RowVersions& versions,
                          std::span<const LocalRow> rows, std::span<const Position> positions,
                          std::byte* out);

// Counts the elements that are not zero: a NaN counts, and -0 does not. The caller must keep
// writers out.
int64_t CountNonzero(const RowArray& source, ThreadPool& pool);

}  // namespace rowfleet
