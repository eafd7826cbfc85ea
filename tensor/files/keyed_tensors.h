// The safetensors file in which a keyed table is exported and imported. Its tensor "keys" is int64
// or uint64, and another tensor has a row for each of those keys.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

struct KeyedTensors {
  // What these are given is valid only during the call.
  using KeysVisitor = std::function<absl::Status(std::span<const int64_t> keys)>;
  using RowsVisitor =
      std::function<absl::Status(std::span<const int64_t> keys, const TensorView& rows)>;

  static absl::StatusOr<KeyedTensors> Find(const std::string& path, const std::string& rows_name);

  // These two read in the file's order, a few MB at a time, and stop at the first error.
  absl::Status ReadKeys(const KeysVisitor& visit) const;
  absl::Status ReadRows(const std::function<bool(int64_t key)>& wanted,
                        const RowsVisitor& visit) const;

  StoredTensor keys;
  StoredTensor rows;
};

// Finds a dense table's rows in a .npy or safetensors file: the tensor `name`, or if that is empty,
// the file's only one or else `default_name`. The error says so if the file is a keyed table's.
absl::StatusOr<StoredTensor> FindDenseRows(const std::string& path, const std::string& name,
                                           const std::string& default_name);

// Writes a keyed table's file with no need to know the number of keys. One tensor goes straight to
// its place, and the other waits in a temporary file until it can follow.
class KeyedTensorsWriter {
 public:
  // `rows` gives that tensor's name, dtype and shape, whose first axis is 0. Fails if the file
  // exists.
  static absl::StatusOr<KeyedTensorsWriter> Create(const std::string& path, StoredTensor rows);

  int64_t count() const { return rows_.shape[0]; }

  absl::Status Append(std::span<const int64_t> keys, const std::byte* rows);

  // The file is valid, and on the disk, once this has returned OK.
  absl::Status Finish();

 private:
  KeyedTensorsWriter(StoredTensor rows, OutputFile file, OutputFile later_out, InputFile later_in)
      : rows_(std::move(rows)),
        file_(std::move(file)),
        later_out_(std::move(later_out)),
        later_in_(std::move(later_in)) {}

  // The keys are the cheaper to copy, and so come last wherever that leaves them aligned.
  bool rows_first() const { return rows_.row_bytes() % sizeof(int64_t) == 0; }
  std::string Header() const;

  StoredTensor rows_;
  OutputFile file_;
  // The two ends of the temporary file, which has no name any more.
  OutputFile later_out_;
  InputFile later_in_;
  size_t header_bytes_ = 0;
};

}  // namespace rowfleet
