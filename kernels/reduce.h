// Element-wise work on dense arrays.
#pragma once

#include <cstddef>
#include <span>

#include "base/thread_pool.h"
#include "kernels/reduce_op.h"
#include "rowfleet/dtype.h"

namespace rowfleet {

// out = (inputs[0] op inputs[1] op ...) / divisor, from left to right, in Exact<T>, and rounded to
// the dtype once. All of it is in host memory, at any alignment. `out` may be one of the inputs.
struct Reduction {
  ReduceOp op;
  DType dtype;  // Not bool.
  size_t elements;
  std::span<const std::byte* const> inputs;  // At least one.
  std::span<const double> weights = {};      // None, or one for each input. For floating point.
  double divisor = 1;                        // For integers it is whole, and rounds towards zero.
  std::byte* out = nullptr;
};

// On the CPU.
void Reduce(const Reduction& reduction, ThreadPool& pool);

// sums[i] += weight * row[i], where `row` has a floating dtype and `sums` has its ExactDType().
void AddWeighted(const std::byte* row, DType dtype, size_t elements, float weight, std::byte* sums);

// Converts between a dtype and its ExactDType(). NaNs take their one form, and integers wrap.
void Convert(const std::byte* from, DType from_dtype, size_t elements, std::byte* to,
             DType to_dtype);

// to[i] = from[i] / divisor, which is worked out in the ExactDType() of the floating `from_dtype`.
// `to_dtype` is `from_dtype`, or a 16-bit float if that is float32.
void Divide(const std::byte* from, DType from_dtype, size_t elements, double divisor, std::byte* to,
            DType to_dtype);

// As memcpy, for a piece of something too large to stay in the cache. It does not read `to` first.
void CopyPastCache(const std::byte* from, size_t bytes, std::byte* to);

}  // namespace rowfleet
