// Treating a list of tensors as one long vector, cut into parts, as an all-reduce does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

// Consecutive elements of that vector, as views of the tensors that they lie in.
using Part = std::vector<TensorView>;

// Splits the tensors into parts of `sizes` elements, without copying. The tensors must have one
// dtype, and as many elements in all as the sum of `sizes`.
absl::StatusOr<std::vector<Part>> SplitIntoParts(std::span<const TensorView> tensors,
                                                 std::span<const int64_t> sizes);

struct RestoredTensor {
  TensorView view;
  // Null if the elements were contiguous, in which case `view` points into the parts' own memory.
  std::shared_ptr<const std::vector<std::byte>> copy;
};

// The inverse of SplitIntoParts(). A part may be divided into views in any way, such as the one
// buffer that it was received in. An empty shape means a single element.
absl::StatusOr<std::vector<RestoredTensor>> RestoreFromParts(std::span<const Part> parts,
                                                             DType dtype,
                                                             std::span<const Shape> shapes);

}  // namespace rowfleet
