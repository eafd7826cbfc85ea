// Reading and writing the headers of safetensors files.
#pragma once

#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// Keys may use all 64 bits, and other numbers must fit int64.
enum class Uint64 { kChecked, kAsInt64 };

// Like FindTensors(), for a safetensors file. Tensors that are not asked for may have any dtype.
absl::StatusOr<std::vector<StoredTensor>> FindSafetensors(const InputFile& file,
                                                          const std::string& name,
                                                          Uint64 uint64 = Uint64::kChecked);

// Returns a file header with the tensors' names, dtypes and shapes. The caller writes their
// elements after it, in the same order. The header is padded to at least `least_bytes`.
std::string SafetensorsHeader(std::span<const StoredTensor> tensors, size_t least_bytes = 0);

}  // namespace rowfleet
