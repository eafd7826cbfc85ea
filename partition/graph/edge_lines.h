#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "partition/graph/edge_list.h"

namespace rowfleet {

// Reads the lines of an edge list, in order.
class EdgeLines {
 public:
  // From a line's words. Nothing for a comment or a header.
  absl::StatusOr<std::optional<Edge>> Read(std::span<const std::string_view> words);

  // Of the first edge's line.
  size_t columns() const { return columns_; }

 private:
  std::optional<Edge> ReadPlain(std::span<const std::string_view> words) const;
  bool ReadHeader(const std::vector<std::string>& cells);

  size_t columns_ = 0;
  bool may_be_header_ = true;
  bool awaits_matrix_size_ = false;
  size_t source_column_ = 0;
  size_t target_column_ = 1;
};

}  // namespace rowfleet
