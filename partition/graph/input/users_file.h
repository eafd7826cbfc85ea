// Opens whatever file a user names, as text or as tensors.
#pragma once

#include <string>
#include <vector>

#include "partition/graph/scratch.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

struct UsersFile {
  // What is compressed, in an archive, or a pipe is first copied to `scratch`. Given a `tensor`, a
  // file of several tensors gives only that one.
  static absl::StatusOr<UsersFile> Open(const std::string& path, const std::string& tensor,
                                        Scratch& scratch);

  bool is_text() const { return tensors.empty(); }

  std::string text_path;  // A plain file, which can be read again and again.
  std::vector<StoredTensor> tensors = {};
};

// The file's name without its folder, its extension, and that of a compression.
std::string StemOf(const std::string& path);

}  // namespace rowfleet
