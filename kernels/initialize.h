// Running initializers.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "base/thread_pool.h"
#include "kernels/rows.h"
#include "rowfleet/initializer.h"

namespace rowfleet {

// Whether the initializer's values exist in the dtype.
absl::Status CheckInitializer(const Initializer& initializer, DType dtype);

// Whether fresh memory already is what the initializer would write.
bool IsAllZeroBits(const Initializer& initializer);

// Fills row i of `target` as the row with global id ids[i]. The initializer has been checked.
void Initialize(const Initializer& initializer, std::span<const int64_t> ids,
                const RowArray& target, ThreadPool& pool);

// The same on this thread, for only the rows and the ids at `positions`.
void InitializeAt(const Initializer& initializer, std::span<const int64_t> ids,
                  std::span<const Position> positions, const RowArray& target);

}  // namespace rowfleet
