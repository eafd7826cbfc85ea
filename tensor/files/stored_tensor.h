#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

// Where a tensor's elements lie in a file. It holds neither them nor the file open.
struct StoredTensor {
  // Sets `path` and `stamp`, if the file has all the elements. Gives the offset past them.
  absl::StatusOr<int64_t> PlaceIn(const InputFile& file);

  // Writes these rows side by side into `out`, in the host's order. The ids do not fall, and are
  // below shape[0]. Beside `out` it takes a few MB. An error if the file has changed.
  absl::Status ReadRows(std::span<const int64_t> ids, std::byte* out) const;

  size_t row_bytes() const { return RowElements(shape) * SizeOf(dtype); }

  // As in `"x" in "part0/node_feat.dgl"`.
  std::string Describe() const;

  std::string name;  // Empty in a .npy file.
  DType dtype = DType::kFloat32;
  Shape shape = {};
  int64_t offset = 0;
  bool column_major = false;
  bool big_endian = false;
  std::string path = {};
  InputFile::Stamp stamp = {};
};

// The tensors of a .npy or safetensors file, whichever it is. With a `name` it gives one: the
// tensor of that name, or else the only one.
absl::StatusOr<std::vector<StoredTensor>> FindTensors(const std::string& path,
                                                      const std::string& name = "");

}  // namespace rowfleet
