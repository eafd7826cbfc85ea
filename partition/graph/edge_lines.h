#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "partition/graph/edge_list.h"

namespace rowfleet {

// Parses the lines of a text edge list, in order. The first line determines the separator.
class EdgeLines {
 public:
  // Returns nullopt for a blank line, a comment or a header.
  absl::StatusOr<std::optional<Edge>> Read(std::string_view line);

  // Call this after the last line, for the checks that need the whole file.
  absl::Status Finish() const;

 private:
  void Split(std::string_view line);
  void ChooseSeparator(std::string_view line);
  bool IsHeader() const;
  absl::Status ReadHeader();
  absl::Status MatchHeader(std::string_view line);
  absl::Status CheckWidth() const;
  bool AreAllNumbers() const;

  char separator_ = '\0';  // ' ' stands for any run of white space.
  // The cells of the current line, without the empty ones at its end.
  std::vector<std::string_view> cells_;
  size_t empty_cells_at_end_ = 0;

  size_t header_width_ = 0;
  size_t first_width_ = 0;  // Cells in the first edge's line, if they are all numbers.
  size_t source_column_ = 0;
  size_t target_column_ = 1;
  int64_t edges_ = 0;
  bool is_matrix_market_ = false;
  std::optional<int64_t> declared_edges_;
};

}  // namespace rowfleet
