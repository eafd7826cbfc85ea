// Reading and writing the headers of safetensors files.
#pragma once

#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// Like FindTensors(), for a safetensors file. Tensors that are not asked for may have any dtype.
absl::StatusOr<std::vector<StoredTensor>> FindSafetensors(const InputFile& file,
                                                          const std::string& name);

// Returns a file header with the tensors' names, dtypes and shapes. The caller writes their
// elements after it, in the same order.
std::string SafetensorsHeader(std::span<const StoredTensor> tensors);

}  // namespace rowfleet
