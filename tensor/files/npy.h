// NumPy's .npy files, of versions 1 to 3, in either order of axes and of bytes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

bool IsNpy(const InputFile& file);

absl::StatusOr<StoredTensor> FindNpyTensor(const InputFile& file);

// An array of ids: of any integer type, or of floating-point numbers that are whole.
class NpyIds {
 public:
  static absl::StatusOr<NpyIds> Find(const InputFile& file);

  const Shape& shape() const { return shape_; }
  bool column_major() const { return column_major_; }

  // The elements from `first` on, in the file's order. One that is no id of 0 or more becomes -1.
  absl::Status Read(int64_t first, std::span<int64_t> out) const;

 private:
  NpyIds() = default;

  StoredTensor elements_;  // As if the array were flat.
  Shape shape_;
  bool column_major_ = false;
  bool is_unsigned_ = false;
};

// What comes before the elements. `dtype` is not bfloat16, which NumPy lacks.
std::string NpyHeader(DType dtype, const Shape& shape);

}  // namespace rowfleet
