#include "partition/graph/edge_lines.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"

namespace rowfleet {
namespace {

std::string_view Trimmed(std::string_view text) {
  const auto is_padding = [](char c) { return absl::ascii_isspace(c) || c == '"'; };
  while (!text.empty() && is_padding(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_padding(text.back())) text.remove_suffix(1);
  return text;
}

bool IsColumnName(std::string_view cell) {
  double number = 0;
  return !cell.empty() && !absl::ascii_isdigit(cell[0]) &&
         !absl::SimpleAtod(std::string(cell), &number);
}

// Whether the cell's letters spell one of `names`, ignoring case and the suffixes "node", "id" and
// "idx".
bool IsCalled(std::string_view cell, std::initializer_list<std::string_view> names) {
  std::string name = absl::AsciiStrToLower(std::string(cell));
  std::erase_if(name, [](char c) { return !absl::ascii_isalpha(c); });
  for (const std::string_view suffix : {"idx", "id", "node"}) {
    if (name.ends_with(suffix) && name != suffix) name.resize(name.size() - suffix.size());
  }
  return std::ranges::count(names, name) > 0;
}

// Returns the column that has one of `names`, if exactly one column does.
std::optional<size_t> FindColumn(const std::vector<std::string_view>& cells,
                                 std::initializer_list<std::string_view> names) {
  std::optional<size_t> found;
  for (size_t column = 0; column < cells.size(); ++column) {
    if (IsCalled(cells[column], names) && std::exchange(found, column)) return std::nullopt;
  }
  return found;
}

absl::StatusOr<int64_t> ParseNode(std::string_view cell) {
  if (const std::optional<int64_t> id = ParseInteger(cell); id && *id >= 0) return *id;
  // NumPy writes even whole numbers as 8.0e+00, and R round ones as 1e+05.
  const double number = ParseNumber(cell).value_or(-1);
  if (number < 0 || number != std::floor(number)) {
    return InvalidArgument(Quote(cell), " is not a node id, which is an integer of 0 or more");
  }
  const std::string_view mantissa = cell.substr(0, cell.find_first_of("eE"));
  const auto digits = std::ranges::count_if(mantissa, absl::ascii_isdigit);
  if (number >= 0x1p53 || (digits >= 5 && number >= std::pow(10, digits))) {
    return InvalidArgument("the id ", Quote(cell), " may have been rounded; save all its digits");
  }
  return static_cast<int64_t>(number);
}

}  // namespace

// Empty cells are kept unless the separator is white space, so that a missing value shifts no
// column.
void EdgeLines::Split(std::string_view line) {
  const bool spaced = separator_ == ' ' || (separator_ == '\t' && line.find('\t') == line.npos);
  cells_.clear();
  bool quoted = false;
  for (size_t start = 0, end = 0; end <= line.size(); ++end) {
    if (end < line.size()) {
      quoted ^= line[end] == '"';
      if (quoted || !(spaced ? absl::ascii_isspace(line[end]) : line[end] == separator_)) continue;
    }
    if (!spaced || end > start) cells_.push_back(Trimmed(line.substr(start, end - start)));
    start = end + 1;
  }
  for (empty_cells_at_end_ = 0; !cells_.empty() && cells_.back().empty(); ++empty_cells_at_end_) {
    cells_.pop_back();
  }
}

void EdgeLines::ChooseSeparator(std::string_view line) {
  const auto try_with = [&](char separator) {
    separator_ = separator;
    Split(line);
    return cells_.size() >= 2 && (IsHeader() || (ParseNumber(cells_[0]) && ParseNumber(cells_[1])));
  };
  if (try_with('\t') && line.find('\t') != line.npos && !cells_[0].ends_with(',')) return;
  if (try_with(';') || try_with(',') || try_with(' ')) return;
  // No separator works, so choose the one that will give the clearest error.
  const size_t mark = line.find_first_of(",;");
  try_with(mark == line.npos ? ' ' : line[mark]);
}

bool EdgeLines::IsHeader() const {
  return cells_.size() >= 2 && IsColumnName(cells_[1]) &&
         (cells_[0].empty() || IsColumnName(cells_[0]));
}

absl::Status EdgeLines::ReadHeader() {
  header_width_ = cells_.size();
  const std::optional<size_t> source = FindColumn(cells_, {"source", "src", "from", "head"});
  const std::optional<size_t> target =
      FindColumn(cells_, {"target", "dst", "to", "dest", "destination", "tail"});
  if (source && target) {
    std::tie(source_column_, target_column_) = std::pair(*source, *target);
  } else if (cells_.size() > 2 && IsCalled(cells_[0], {"", "unnamed", "index", "edge", "e"})) {
    std::tie(source_column_, target_column_) = std::pair(1, 2);
  } else if (cells_.size() > 2 && IsCalled(cells_[0], {"id", "idx"})) {
    return InvalidArgument(
        Quote(cells_[0]),
        " could be a node's or the edge's; call the two columns of nodes source and target");
  }
  return absl::OkStatus();
}

absl::Status EdgeLines::MatchHeader(std::string_view line) {
  const size_t width = cells_.size();
  if (header_width_ >= width && header_width_ <= width + empty_cells_at_end_)
    return absl::OkStatus();
  if (width == 2 && separator_ == ' ') {  // The column names contain spaces.
    std::tie(source_column_, target_column_) = std::pair(0, 1);
  } else if (width == header_width_ + 1 && line.starts_with('"')) {  // R adds row names.
    ++source_column_, ++target_column_;
  } else {
    return InvalidArgument("it has ", width, " cells, and the header has ", header_width_,
                           "; give each column one name");
  }
  return absl::OkStatus();
}

bool EdgeLines::AreAllNumbers() const {
  return std::ranges::all_of(cells_, [](auto cell) { return ParseNumber(cell).has_value(); });
}

// Text in a later column may have any number of words.
absl::Status EdgeLines::CheckWidth() const {
  const size_t width = cells_.size();
  if (width <= std::max(source_column_, target_column_)) {
    return InvalidArgument("an edge is two node ids, and the line ends after ",
                           Quote(cells_.back()));
  }
  const bool fits =
      separator_ == ' ' ? width == first_width_ : width + empty_cells_at_end_ >= first_width_;
  if (fits || first_width_ == 0 || !AreAllNumbers()) return absl::OkStatus();
  return InvalidArgument("it has ", width, " numbers, and the first edge's line has ", first_width_,
                         "; is the file cut short, or a list of neighbours?");
}

absl::StatusOr<std::optional<Edge>> EdgeLines::Read(std::string_view line) {
  if (const std::string_view text = Trimmed(line); text.starts_with('%')) {
    is_matrix_market_ |= separator_ == '\0' && text.starts_with("%%MatrixMarket");
    return std::nullopt;
  }
  if (line.find_first_not_of(" \t\v\f,;\"") == line.npos) return std::nullopt;
  const bool is_first = separator_ == '\0';
  is_first ? ChooseSeparator(line) : Split(line);
  if (is_first && is_matrix_market_) {
    declared_edges_ = ParseInteger(cells_.back());
    return std::nullopt;
  }
  if (is_first && IsHeader()) {
    RF_RETURN_IF_ERROR(ReadHeader());
    return std::nullopt;
  }
  if (edges_++ == 0) {
    if (header_width_ > 0) RF_RETURN_IF_ERROR(MatchHeader(line));
    first_width_ = AreAllNumbers() ? cells_.size() : 0;
  }
  RF_RETURN_IF_ERROR(CheckWidth());
  RF_ASSIGN_OR_RETURN(const int64_t source, ParseNode(cells_[source_column_]));
  RF_ASSIGN_OR_RETURN(const int64_t target, ParseNode(cells_[target_column_]));
  return Edge{source, target};
}

absl::Status EdgeLines::Finish() const {
  constexpr size_t kMostColumnsOfTwoLines = 8;
  if (edges_ == 2 && header_width_ == 0 && first_width_ > kMostColumnsOfTwoLines) {
    return InvalidArgument("it has 2 lines of ", first_width_, " numbers; write an edge to a line");
  }
  if (declared_edges_.value_or(edges_) == edges_) return absl::OkStatus();
  return InvalidArgument("it declares ", *declared_edges_, " entries, and has ", edges_);
}

}  // namespace rowfleet
