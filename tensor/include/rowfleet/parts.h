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

// Copies nothing. The tensors have one dtype, and as many elements in all as `sizes` has.
absl::StatusOr<std::vector<Part>> SplitIntoParts(std::span<const TensorView> tensors,
                                                 std::span<const int64_t> sizes);

struct RestoredTensor {
  TensorView view;
  // Null if `view` is of the parts' own memory, as it is where the elements lie side by side.
  std::shared_ptr<const std::vector<std::byte>> copy;
};

// The inverse. A part may be in any pieces, such as the one buffer that it was received in. An
// empty shape is that of a single element.
absl::StatusOr<std::vector<RestoredTensor>> RestoreFromParts(std::span<const Part> parts,
                                                             DType dtype,
                                                             std::span<const Shape> shapes);

}  // namespace rowfleet
