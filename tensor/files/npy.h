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

  // Reads the elements from index `first` on, in the file's order. An element that is not a valid,
  // non-negative id becomes -1.
  absl::Status Read(int64_t first, std::span<int64_t> out) const;

 private:
  NpyIds() = default;

  StoredTensor elements_;  // Describes the array as if it were flat.
  Shape shape_;
  bool column_major_ = false;
  bool is_unsigned_ = false;
};

// Returns the bytes that precede the elements. `dtype` must not be bfloat16, which NumPy lacks.
std::string NpyHeader(DType dtype, const Shape& shape);

}  // namespace rowfleet
