// The files of DGL's save_tensors(), such as a partition's node_feat.dgl: a header, and then a
// header and the elements of each tensor.
#pragma once

#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// Lists the file's tensors, reading only their headers.
absl::StatusOr<std::vector<StoredTensor>> FindDglTensors(const std::string& path);

std::string DglFileHeader(size_t tensors);

// The format has no bool, so bool is written as uint8. `shape` must be one that ByteSize() accepts.
std::string DglTensorHeader(const std::string& name, DType dtype, const Shape& shape);
// The same without the name, as a graph has its arrays.
std::string DglArrayHeader(DType dtype, const Shape& shape);

}  // namespace rowfleet
