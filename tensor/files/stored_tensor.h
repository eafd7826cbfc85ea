#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

// The location of a tensor's elements in a file. It neither holds the elements nor keeps the file
// open.
struct StoredTensor {
  // Checks that `file` has all the elements, sets `path` and `stamp`, and returns the offset past
  // the last element.
  absl::StatusOr<int64_t> PlaceIn(const InputFile& file);

  // Reads the rows `ids` into consecutive rows of `out`, in the host's byte order. The ids must be
  // sorted, and below shape[0]. Uses a few MB of scratch memory. Fails if the file has changed.
  absl::Status ReadRows(std::span<const int64_t> ids, std::byte* out) const;

  // Reads `count` rows of a tensor of integers, from the row `first`, as int64.
  absl::StatusOr<std::vector<int64_t>> ReadIntegers(int64_t first, int64_t count) const;

  size_t row_bytes() const { return RowElements(shape) * SizeOf(dtype); }

  void SetUnsigned(size_t bytes) {
    unsigned_bytes = bytes;
    dtype = bytes == 2 ? DType::kInt32 : DType::kInt64;
  }

  // Names the tensor for an error, as in `"x" in "part0/node_feat.dgl"`.
  std::string Describe() const;

  std::string name;  // Empty in a .npy file.
  DType dtype = DType::kFloat32;
  Shape shape = {};
  int64_t offset = 0;
  bool column_major = false;
  bool big_endian = false;
  std::string path = {};
  InputFile::Stamp stamp = {};
  // No table is unsigned beyond 8 bits. For a file that is, this is the size of its elements, and
  // they are read as `dtype`, which is the next larger signed type or else int64.
  size_t unsigned_bytes = 0;
};

// Lists the tensors of a .npy or safetensors file. Given a `name`, it returns one tensor: the one
// of that name, or else the file's only one.
absl::StatusOr<std::vector<StoredTensor>> FindTensors(const std::string& path,
                                                      const std::string& name = "");

}  // namespace rowfleet
