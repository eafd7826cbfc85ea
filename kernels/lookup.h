// What a pull computes from a shard's rows.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "base/ids.h"
#include "kernels/expression/bytecode.h"
#include "kernels/rows.h"

namespace rowfleet {

// Each row is gathered, goes through the program, is pooled, and is converted, in that order.
// `source` is wherever the table is, and the rest is in host memory.
struct Lookup {
  bool pools() const { return !bag_ends.empty(); }
  bool is_gather() const { return program == nullptr && !pools() && out_dtype == source.dtype; }
  size_t out_rows() const { return pools() ? bag_ends.size() : rows.size(); }
  size_t out_row_bytes() const { return source.row_elements * SizeOf(out_dtype); }

  RowArray source;
  const RowVersions* versions = nullptr;  // On the host.
  std::span<const LocalRow> rows;

  const Bytecode* program = nullptr;

  // For a floating dtype: bag b is the sum, from 0 and in order, of weights[i] * rows[i] up to
  // i = bag_ends[b]. The last bag ends with the rows.
  std::span<const Position> bag_ends = {};
  std::span<const float> weights = {};

  // The source's dtype, or its ExactDType() when pooling. Where that is float32, a 16-bit dtype may
  // be asked for instead.
  DType out_dtype = DType::kFloat32;
  std::byte* out = nullptr;  // [out_rows(), row_elements]
};

// Copies whole rows to `out`.
using RowFetcher = std::function<absl::Status(std::span<const LocalRow> rows, std::byte* out)>;

// Runs `lookup` on the CPU. It reads rows through `fetch`, a few at a time, and not from `source`.
absl::Status LookUp(const Lookup& lookup, const RowFetcher& fetch);

}  // namespace rowfleet
