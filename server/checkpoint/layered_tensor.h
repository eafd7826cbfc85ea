#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/checkpoint/checksummed_file.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// One partition's array as a chain of checkpoints has it: a tensor with all the rows, under the
// increments of later checkpoints. It keeps little in memory, and no file open.
class LayeredTensor {
 public:
  explicit LayeredTensor(StoredTensor whole) : rows_(whole.shape[0]), whole_(std::move(whole)) {}

  // Adds a newer layer, whose row i replaces row index[i]. It may add rows too, up to `most_rows`,
  // and must then list all of those.
  absl::Status AddIncrement(StoredTensor values, StoredTensor index, int64_t most_rows,
                            const Watch& watch);

  int64_t rows() const { return rows_; }
  size_t row_bytes() const { return whole_.row_bytes(); }

  // `rows` must be ascending, and below rows().
  absl::Status Read(std::span<const int64_t> rows, std::byte* out, const Watch& watch) const;

 private:
  struct Increment {
    absl::Status Overlay(std::span<const int64_t> rows, std::byte* out) const;

    StoredTensor values;
    StoredTensor index;
    std::vector<int64_t> block_starts = {};  // The first row that each block of `index` lists.
  };

  int64_t rows_;
  StoredTensor whole_;
  std::vector<Increment> increments_;  // Oldest first.
};

}  // namespace rowfleet
