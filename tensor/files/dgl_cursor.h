// Walks through one of DGL's binary files, which hold tensors or a graph, from front to back.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "base/status.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

inline constexpr uint64_t kDglGraphFileMagic = 0xDD2E4FF046B4A13F;

// In each method, `what` names the piece for an error.
struct DglCursor {
  absl::StatusOr<std::string> Take(uint64_t bytes, std::string_view what) {
    RF_ASSIGN_OR_RETURN(std::string part, file.ReadPart(offset, bytes, what));
    offset += std::ssize(part);
    return part;
  }

  template <typename T>
  absl::StatusOr<T> Take(std::string_view what) {
    RF_ASSIGN_OR_RETURN(const std::string part, Take(sizeof(T), what));
    T value;
    std::memcpy(static_cast<void*>(&value), part.data(), sizeof(T));
    return value;
  }

  // These two read a tensor's header and skip its elements. A graph's arrays have no name in the
  // file, and are given one.
  absl::StatusOr<StoredTensor> TakeNamedTensor();
  absl::StatusOr<StoredTensor> TakeTensor(std::string name);

  const InputFile& file;
  int64_t offset = 0;
};

}  // namespace rowfleet
