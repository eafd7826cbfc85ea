// NumPy's .npy files, of versions 1 to 3, in either order of axes and of bytes.
#pragma once

#include <string>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

bool IsNpy(const InputFile& file);

absl::StatusOr<StoredTensor> FindNpyTensor(const InputFile& file);

// Returns the bytes that precede the elements. `dtype` must not be bfloat16, which NumPy lacks.
std::string NpyHeader(DType dtype, const Shape& shape);

}  // namespace rowfleet
