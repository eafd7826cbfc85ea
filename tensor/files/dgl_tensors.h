// The files of DGL's save_tensors(), such as a partition's node_feat.dgl: a header, and then a
// header and the elements of each tensor.
#pragma once

#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// It reads only the headers.
absl::StatusOr<std::vector<StoredTensor>> FindDglTensors(const std::string& path);

std::string DglFileHeader(size_t tensors);

// The format has no bool, which is written as uint8. ByteSize() accepts the shape.
std::string DglTensorHeader(const std::string& name, DType dtype, const Shape& shape);

}  // namespace rowfleet
