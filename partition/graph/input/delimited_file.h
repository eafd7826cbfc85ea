// A text file of rows and columns, as people and programs write them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/progress.h"
#include "partition/graph/input/cells.h"

namespace rowfleet {

// What most of a column's first cells hold.
enum class CellKind { kNumber, kTime, kBool, kText };

// The layout is inferred from the first lines, and then the rows can be read any number of times.
class DelimitedFile {
 public:
  using Row = std::vector<std::string>;
  enum class Use { kEdges, kFeatures };

  // `header` says whether the first line that is no comment or title is a header, if that is known.
  static absl::StatusOr<DelimitedFile> Open(const std::string& path, std::optional<bool> header,
                                            Use use);

  // Calls `visit` with each row of data, and returns their number. An error gets its line's number.
  absl::StatusOr<int64_t> ForEachRow(const std::function<absl::Status(Cells)>& visit,
                                     const OnProgress& on_progress = nullptr) const;

  size_t width() const { return kinds_.size(); }
  CellKind KindOf(size_t column) const { return kinds_[column]; }
  const std::vector<Row>& sample() const { return sample_; }  // The first rows of data.
  const std::string& separator() const { return separator_; }
  // Whether the Python package has written it, so that nothing of its layout is inferred.
  bool is_exact() const { return is_exact_; }

  bool has_header() const { return !names_.empty(); }
  std::string NameOf(size_t column) const { return column < names_.size() ? names_[column] : ""; }
  // As in `column 2 ("item")`.
  std::string Describe(size_t column) const;
  // By its name, or by its number from 1.
  absl::StatusOr<size_t> FindColumn(const std::string& wanted) const;

  // The first row is taken for data, but only the rest of the file or the graph could confirm that.
  bool may_have_header() const { return may_have_header_; }
  void TakeFirstRowAsHeader();

  // What stands above the data: comments, skipped titles, and a line of counts, which is empty if
  // there is none.
  const std::vector<std::string>& comments() const { return comments_; }
  const std::vector<std::string>& titles() const { return titles_; }
  const std::vector<int64_t>& counts() const { return counts_; }
  bool is_matrix_market() const {
    return !comments_.empty() && comments_[0].starts_with("%%MatrixMarket");
  }

 private:
  DelimitedFile() = default;

  absl::StatusOr<std::vector<std::string>> ReadFirstLines();
  absl::Status SkipPreamble(const std::vector<std::string>& lines, std::optional<bool> header);
  bool IsHeader(const Row& row) const;
  absl::Status FitHeader(bool data_starts_quoted);
  void InferKinds(std::span<const Row> rows);
  // These fail if a line that is about to be skipped, or joined to the one above, could be a row.
  absl::Status CheckIsComment(std::string_view line) const;
  absl::Status CheckIsInQuotes(std::string_view line) const;

  std::string path_;
  std::string separator_;
  std::vector<std::string> comments_;
  std::vector<std::string> titles_;
  std::vector<int64_t> counts_;
  Row names_;
  Row header_;            // As it stands in the file, where it may stand again.
  int skipped_rows_ = 0;  // Above the data, without comments and empty lines.
  bool may_have_header_ = false;
  bool is_exact_ = false;
  std::vector<Row> sample_;
  std::vector<CellKind> kinds_;
};

}  // namespace rowfleet
