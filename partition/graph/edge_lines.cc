#include "partition/graph/edge_lines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace rowfleet {
namespace {

// Commas and semicolons keep their empty cells, so that a missing value shifts no column.
std::vector<std::string> CellsOf(std::span<const std::string_view> words) {
  std::string line;
  for (const std::string_view word : words) line += Cat(line.empty() ? "" : " ", word);
  // A mark in quotes parts nothing, and "1,200" is no id.
  bool quoted = false;
  for (char& c : line) {
    quoted ^= c == '"';
    if (quoted && (c == ',' || c == ';')) c = '_';
  }
  std::erase(line, '"');
  const size_t mark = line.find_first_of(",;");
  // In "1 2 0,5" the comma belongs to a later column.
  const bool spaced = mark == std::string::npos ||
                      (words.size() > 1 && ParseInteger(words[0]) && ParseInteger(words[1]));
  std::vector<std::string> cells = absl::StrSplit(line, spaced ? ' ' : line[mark]);
  for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
  return cells;
}

bool IsColumnName(const std::string& cell) {
  double number = 0;
  return !cell.empty() && !absl::SimpleAtod(cell, &number) && !absl::ascii_isdigit(cell[0]);
}

// The one column that has any of these names, with or without "node" and "id".
std::optional<size_t> FindColumn(const std::vector<std::string>& cells,
                                 std::initializer_list<std::string_view> names) {
  std::optional<size_t> found;
  for (size_t column = 0; column < cells.size(); ++column) {
    std::string name = absl::AsciiStrToLower(cells[column]);
    std::erase_if(name, [](char c) { return !absl::ascii_isalpha(c); });
    for (const std::string_view suffix : {"id", "node"}) {
      if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    }
    if (std::ranges::count(names, name) > 0 && std::exchange(found, column)) return std::nullopt;
  }
  return found;
}

absl::StatusOr<int64_t> ParseNode(const std::string& cell) {
  if (const std::optional<int64_t> id = ParseInteger(cell); id && *id >= 0) return *id;
  // NumPy writes even whole numbers as 8.0e+00. Past 2^53 that may have changed them.
  const double number = ParseNumber(cell).value_or(-1);
  if (number >= 0 && number < 0x1p53 && number == std::floor(number)) {
    return static_cast<int64_t>(number);
  }
  return InvalidArgument(Quote(cell), " is not a node id, which is an integer of 0 or more");
}

}  // namespace

// Nearly every line of a large list, read without copying it.
std::optional<Edge> EdgeLines::ReadPlain(std::span<const std::string_view> words) const {
  if (columns_ == 0 || source_column_ != 0 || target_column_ != 1) return std::nullopt;
  std::array<std::string_view, 2> ids = {words[0], words.size() > 1 ? words[1] : ""};
  if (const size_t mark = words[0].find_first_of(",;"); mark != std::string_view::npos) {
    const std::string_view rest = words[0].substr(mark + 1);
    ids = {words[0].substr(0, mark), rest.substr(0, rest.find(words[0][mark]))};
  }
  const Edge edge{ParseInteger(ids[0]).value_or(-1), ParseInteger(ids[1]).value_or(-1)};
  if (edge.source < 0 || edge.target < 0) return std::nullopt;
  return edge;
}

bool EdgeLines::ReadHeader(const std::vector<std::string>& cells) {
  if (cells.size() < 2 || !IsColumnName(cells[1])) return false;
  if (!cells[0].empty() && !IsColumnName(cells[0])) return false;
  const std::optional<size_t> source = FindColumn(cells, {"source", "src", "from", "head"});
  const std::optional<size_t> target =
      FindColumn(cells, {"target", "dst", "to", "dest", "destination", "tail"});
  const bool has_index = cells[0].empty();  // As pandas writes.
  source_column_ = source && target ? *source : (has_index ? 1 : 0);
  target_column_ = source && target ? *target : source_column_ + 1;
  return true;
}

absl::StatusOr<std::optional<Edge>> EdgeLines::Read(std::span<const std::string_view> words) {
  if (const std::optional<Edge> edge = ReadPlain(words)) return edge;
  if (words[0].starts_with('%')) {
    awaits_matrix_size_ |= may_be_header_ && words[0] == "%%MatrixMarket";
    return std::nullopt;
  }
  const std::vector<std::string> cells = CellsOf(words);
  if (std::ranges::count(cells, "") == std::ssize(cells)) return std::nullopt;
  if (std::exchange(awaits_matrix_size_, false)) return std::nullopt;
  if (std::exchange(may_be_header_, false) && ReadHeader(cells)) return std::nullopt;
  if (cells.size() <= std::max(source_column_, target_column_)) {
    return InvalidArgument("an edge is two node ids, and the line ends after ",
                           Quote(cells.back()));
  }
  if (columns_ == 0) columns_ = cells.size();
  RF_ASSIGN_OR_RETURN(const int64_t source, ParseNode(cells[source_column_]));
  RF_ASSIGN_OR_RETURN(const int64_t target, ParseNode(cells[target_column_]));
  return Edge{source, target};
}

}  // namespace rowfleet
