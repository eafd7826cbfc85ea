// Turns columns of text into tensors in a scratch file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "partition/graph/input/delimited_file.h"
#include "partition/graph/job.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

struct Feature {
  std::string name;
  StoredTensor tensor;
  std::vector<std::string> classes = {};  // If its numbers stand for text: that, by number.
};

// The columns of one feature: any number that hold numbers, or one of any kind.
struct ColumnGroup {
  std::string name;
  std::vector<size_t> columns;
};

struct TextFeatures {
  // One column gives a vector: of int64 for integers, dates and text, of bool, or of float32.
  // Several give a matrix of float32. Floats are float64 if some number is above 2^24.
  absl::StatusOr<std::vector<Feature>> Convert(PartitionJob& job) const;

  const DelimitedFile& text;
  std::string path;  // As the user knows it.
  std::vector<ColumnGroup> groups;
  int64_t rows;
  // Says whose row a line is. Without it the file has all rows, in order.
  std::function<absl::StatusOr<int64_t>(Cells)> row_of = nullptr;
};

}  // namespace rowfleet
