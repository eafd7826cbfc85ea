#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/key_index.h"
#include "server/checkpoint/table_reader.h"

namespace rowfleet {

// Reads one saved partition of a keyed table, in the order of its slots, a few MB at a time.
class KeyedTableReader {
 public:
  struct Piece {
    std::vector<int64_t> Keys() const;

    std::vector<KeyRecord> records;            // None is free.
    std::vector<std::vector<std::byte>> rows;  // For each array, a row for each record.
  };

  // `table` must outlive the reader. `arrays` are those of the table's that are to be read.
  static absl::StatusOr<KeyedTableReader> Open(TableReader& table, int partition,
                                               std::span<const ArraySpec> arrays);

  bool at_end() const { return next_slot_ == records_.rows(); }

  // Reads the next slots, and gives those whose keys are `wanted`, which may be none.
  absl::StatusOr<Piece> ReadPiece(const std::function<bool(int64_t key)>& wanted);

  // Fails unless the partition has a filter of this size.
  absl::StatusOr<std::vector<std::byte>> ReadAdmissionFilter(size_t bytes);

 private:
  KeyedTableReader(TableReader& table, int partition, LayeredTensor records)
      : table_(&table), partition_(partition), records_(std::move(records)) {}

  TableReader* table_;
  int partition_;
  LayeredTensor records_;
  std::vector<LayeredTensor> arrays_;  // Each has as many slots as `records_`.
  int64_t next_slot_ = 0;
};

}  // namespace rowfleet
