#pragma once

#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// As FindTensors(). A tensor that is not asked for may have any dtype.
absl::StatusOr<std::vector<StoredTensor>> FindSafetensors(const InputFile& file,
                                                          const std::string& name);

// What comes before the elements of these tensors, of which it uses the names, dtypes and shapes.
// They follow in this order.
std::string SafetensorsHeader(std::span<const StoredTensor> tensors);

}  // namespace rowfleet
