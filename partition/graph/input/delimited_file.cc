#include "partition/graph/input/delimited_file.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text_file.h"
#include "partition/graph/input/column_roles.h"

namespace rowfleet {
namespace {

using Row = DelimitedFile::Row;

constexpr size_t kSampledLines = 400;
constexpr size_t kMostRowBytes = 1 << 20;
constexpr size_t kMostTitles = 10;

enum class LineKind { kEmpty, kComment, kRow };

LineKind KindOfLine(std::string_view line) {
  if (!line.empty() && absl::ascii_isalnum(line[0])) return LineKind::kRow;
  if (line.find_first_not_of(" \t\v\f,;\"\x1a") == std::string_view::npos) return LineKind::kEmpty;
  const std::string_view text = line.substr(line.find_first_not_of(" \t\v\f"));
  // A spreadsheet's broken cell must not hide its line.
  const bool is_comment = text[0] == '%' || text.starts_with("\"# ") || text.starts_with("\"%") ||
                          (text[0] == '#' && !IsMissing(text));
  return is_comment ? LineKind::kComment : LineKind::kRow;
}

std::vector<Row> SplitAll(std::span<const std::string> lines, const std::string& separator) {
  CellSplitter splitter(separator);
  std::vector<Row> rows;
  for (const std::string& line : lines) {
    splitter.Split(line);
    rows.emplace_back(splitter.cells().begin(), splitter.cells().end());
  }
  return rows;
}

// Titles and headers come first, so the later half shows what the data is like.
template <typename T>
std::span<const T> LaterHalf(std::span<const T> items) {
  return items.subspan(items.size() / 2);
}

size_t FilledWidth(const Row& row) {
  const auto last =
      std::find_if(row.rbegin(), row.rend(), [](auto& cell) { return !cell.empty(); });
  return row.rend() - last;
}

size_t UsualWidth(std::span<const Row> rows) {
  std::map<size_t, int> counts;
  for (const Row& row : rows) ++counts[row.size()];
  if (counts.empty()) return 0;
  return std::max_element(counts.rbegin(), counts.rend(),
                          [](auto& one, auto& other) { return one.second < other.second; })
      ->first;
}

bool IsPlainNumber(const std::string& cell) { return ParseNumber(cell).has_value(); }

bool StartsWithTwoNumbers(const Row& row) {
  return row.size() >= 2 && IsPlainNumber(row[0]) && IsPlainNumber(row[1]);
}

std::string ChooseSeparator(std::span<const std::string> lines, DelimitedFile::Use use) {
  const auto splits = [&](std::span<const std::string> some, const std::string& separator,
                          const auto& is_good) {
    const std::vector<Row> rows = SplitAll(some, separator);
    size_t good = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      good += is_good(rows[i]) && (separator == " " || absl::StrContains(some[i], separator));
    }
    return 2 * good > rows.size();
  };
  const std::span<const std::string> body = LaterHalf(lines);
  for (const char* separator : {"\t", ";", ",", "|", "::", " "}) {
    // "1,5;2,5" has decimal commas.
    const auto has_numbers = [&](const Row& row) {
      return StartsWithTwoNumbers(row) || (separator[0] == ';' && row.size() >= 2 &&
                                           ParseCellNumber(row[0]) && ParseCellNumber(row[1]));
    };
    if (splits(body, separator, has_numbers)) return separator;
  }
  // NetworkX writes a dict after each edge.
  if (!body.empty() && body.back().ends_with('}') && absl::StrContains(body.back(), " {") &&
      !absl::StrContains(body.back(), "\t")) {
    return " ";
  }
  const auto has_two = [](const Row& row) { return row.size() >= 2 && !row[0].ends_with(','); };
  // Text may hold a separator by chance, but then not equally often in each line.
  for (const bool must_be_even : {true, false}) {
    for (const char* separator : {"\t", ";", ",", "|", "::"}) {
      const size_t width = UsualWidth(SplitAll(body, separator));
      const auto is_even = [&](const Row& row) { return has_two(row) && row.size() == width; };
      if (must_be_even ? splits(lines, separator, is_even) : splits(body, separator, has_two))
        return separator;
    }
  }
  if (use == DelimitedFile::Use::kEdges) return " ";
  const std::vector<Row> rows = SplitAll(body, " ");
  const auto has_width = [&](const Row& row) { return row.size() == rows[0].size(); };
  return std::ranges::all_of(rows, has_width) ? " " : "";
}

CellKind KindOfCell(const std::string& cell) {
  if (ParseCellNumber(cell) || IsAnyOf(cell, {"inf", "-inf", "Inf", "-Inf"}))
    return CellKind::kNumber;
  if (ParseCellTime(cell)) return CellKind::kTime;
  return ParseCellBool(cell) ? CellKind::kBool : CellKind::kText;
}

// pandas numbers the columns that have no names.
bool CountsFromZero(std::span<const std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != Cat(i)) return false;
  }
  return !cells.empty();
}

bool IsKnownName(const std::string& cell) {
  return RoleOfColumn(cell) != ColumnRole::kUnknown || NamesAnId(cell);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> DelimitedFile::ReadFirstLines() {
  RF_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path_));
  std::vector<std::string> lines;
  size_t bytes = 0;
  bool is_open = false;  // The last line has ended inside quotes.
  const auto keep = [&](std::string_view line) {
    const LineKind kind = KindOfLine(line);
    bytes += line.size();
    if (is_open) {
      lines.back() += Cat("\n", line);
    } else if (kind == LineKind::kRow) {
      lines.emplace_back(line);
    } else if (kind == LineKind::kComment && lines.empty() && comments_.size() < kSampledLines) {
      comments_.emplace_back(line);
    }
    is_open =
        !lines.empty() && lines.back().size() < kMostRowBytes &&
        std::ranges::any_of(std::array{",", ";", "\t"}, [&](const char* separator) {
          return (lines.back().starts_with('"') || absl::StrContains(lines.back(), separator)) &&
                 !CellSplitter(separator).Split(lines.back()) &&
                 std::ranges::count(lines.back(), '"') % 2 == 1;
        });
    const bool has_enough = lines.size() >= kSampledLines || (lines.size() > 20 && bytes > 1 << 20);
    return has_enough && !is_open ? absl::CancelledError() : absl::OkStatus();
  };
  const absl::Status status = ForEachLine(file, keep, nullptr);
  if (!status.ok() && !absl::IsCancelled(status)) return status;
  return lines;
}

void DelimitedFile::InferKinds(std::span<const Row> rows) {
  kinds_.assign(UsualWidth(rows), CellKind::kNumber);
  for (size_t column = 0; column < width(); ++column) {
    std::array<int, 4> votes{};
    for (const Row& row : rows) {
      if (column < row.size() && !IsMissing(row[column]))
        ++votes[static_cast<int>(KindOfCell(row[column]))];
    }
    kinds_[column] = static_cast<CellKind>(std::ranges::max_element(votes) - votes.begin());
  }
}

bool DelimitedFile::IsHeader(const Row& row) const {
  if (row.empty()) return false;
  if (CountsFromZero(std::span(row).subspan(1)) && !IsPlainNumber(row[0]) &&
      (IsKnownName(row[0]) || (width() > 0 && KindOf(0) != CellKind::kText))) {
    return true;
  }
  int names = 0;
  for (size_t column = 0; column < std::min(row.size(), width()); ++column) {
    if (KindOf(column) == CellKind::kText || IsMissing(row[column])) continue;
    if (KindOfCell(row[column]) != CellKind::kText) {
      // A table of values may have years, or other numbers, among its names.
      return names > 0 && column >= 2 && IsKnownName(row[0]);
    }
    names += absl::ascii_isdigit(row[column][0]) ? 0 : 1;
  }
  if (names > 0) return true;
  // pandas gives its index no name.
  const auto has_no_index = [](const Row& other) { return other.empty() || other[0].empty(); };
  if (row[0].empty() && FilledWidth(row) == width() && width() > 1 &&
      KindOf(0) == CellKind::kNumber && std::ranges::count_if(sample_, has_no_index) == 1) {
    return true;
  }
  // All is text, so only the words can tell. Data such as "user7" has digits, and has more like it.
  const auto is_name = [&](const std::string& cell) {
    return IsKnownName(cell) &&
           (std::ranges::none_of(cell, absl::ascii_isdigit) ||
            std::ranges::none_of(LaterHalf<Row>(sample_), [&](const Row& other) {
              return std::ranges::any_of(other, [&](auto& its) { return IsKnownName(its); });
            }));
  };
  return std::ranges::count(kinds_, CellKind::kText) == std::ssize(kinds_) &&
         std::ranges::count_if(row, is_name) >= std::min<int>(2, row.size() - (row.size() > 1) + 1);
}

absl::Status DelimitedFile::SkipPreamble(const std::vector<std::string>& lines,
                                         std::optional<bool> header) {
  const auto skip = [&] {
    sample_.erase(sample_.begin());
    ++skipped_rows_;
  };
  const bool is_matrix_market = !comments_.empty() && comments_[0].starts_with("%%MatrixMarket");
  while (sample_.size() > 1 && titles_.size() < kMostTitles && !is_matrix_market &&
         !IsPlainNumber(sample_[0].empty() ? "" : sample_[0][0])) {
    const bool is_short = FilledWidth(sample_[0]) < 2 && width() >= 2;
    const bool has_header_below = sample_.size() > 2 && IsHeader(sample_[1]);
    if (!is_short && !(has_header_below && sample_[0] != sample_[1])) break;
    // The line that is no header may also be the second, as with units.
    const auto known = [](const Row& row) { return std::ranges::count_if(row, IsKnownName); };
    if (!is_short && known(sample_[0]) > known(sample_[1])) std::swap(sample_[0], sample_[1]);
    titles_.push_back(absl::StrJoin(sample_[0], separator_));
    skip();
  }
  if (sample_.empty()) return absl::OkStatus();
  const Row first = sample_[0];
  const auto is_count = [](const std::string& cell) {
    return ParseInteger(cell).value_or(-1) >= 0;
  };
  const bool is_all_numbers = std::ranges::count(kinds_, CellKind::kNumber) == std::ssize(kinds_);
  if (is_matrix_market ||
      (!header && is_all_numbers && first.size() != width() && FilledWidth(first) != width() &&
       first.size() <= 3 && (separator_ == " " || first.size() == 1 || first.size() > width()) &&
       std::ranges::all_of(first, is_count))) {
    for (const std::string& cell : first) counts_.push_back(ParseInteger(cell).value_or(-1));
    skip();
  } else if (header.value_or(IsHeader(first))) {
    TakeFirstRowAsHeader();
    if (!sample_.empty()) return FitHeader(lines[skipped_rows_].starts_with('"'));
  } else if (!header) {
    may_have_header_ = std::ranges::count(kinds_, CellKind::kText) == std::ssize(kinds_) ||
                       (CountsFromZero(first) && separator_ != " ");
  }
  return absl::OkStatus();
}

void DelimitedFile::TakeFirstRowAsHeader() {
  names_ = header_ = sample_[0];
  sample_.erase(sample_.begin());
  ++skipped_rows_;
  may_have_header_ = false;
}

absl::Status DelimitedFile::FitHeader(bool data_starts_quoted) {
  const size_t named = FilledWidth(names_);
  const size_t filled = FilledWidth(sample_[0]);
  if (std::ranges::all_of(names_, IsPlainNumber) && !CountsFromZero(names_)) {
    names_.clear();  // A line of counts, which the user has asked to skip.
  } else if (filled == named + 1 && data_starts_quoted) {
    names_.insert(names_.begin(), "");  // R adds row names.
  } else if (separator_ == " " && filled == 2 && named > 2) {
    names_.clear();  // The names contain spaces.
  } else if ((filled > names_.size() || named > sample_[0].size()) &&
             std::ranges::all_of(sample_[0], IsPlainNumber)) {
    return InvalidArgument("its first row has ", filled, " cells, and the header has ", named,
                           "; give each column one name");
  }
  return absl::OkStatus();
}

absl::StatusOr<DelimitedFile> DelimitedFile::Open(const std::string& path,
                                                  std::optional<bool> header, Use use) {
  DelimitedFile file;
  file.path_ = path;
  RF_ASSIGN_OR_RETURN(std::vector<std::string> lines, file.ReadFirstLines());
  std::string declared = lines.empty() ? "" : lines[0];
  std::erase(declared, '"');
  // Excel takes this line as naming the separator.
  const bool declares = declared.size() >= 5 && absl::StartsWithIgnoreCase(declared, "sep=");
  file.skipped_rows_ = declares ? 1 : 0;
  const std::span<const std::string> rest = std::span(lines).subspan(file.skipped_rows_);
  file.separator_ = declares ? declared.substr(4, 1) : ChooseSeparator(rest, use);
  file.sample_ = SplitAll(rest, file.separator_);
  file.InferKinds(LaterHalf<Row>(file.sample_));
  RF_RETURN_IF_ERROR(file.SkipPreamble(lines, header));
  file.InferKinds(file.sample_);
  if (file.sample_.empty()) file.kinds_.resize(file.names_.size());
  // A spreadsheet adds empty columns.
  while (file.width() > 1 && file.NameOf(file.width() - 1).empty() &&
         std::ranges::all_of(file.sample_,
                             [&](const Row& row) { return FilledWidth(row) < file.width(); })) {
    file.kinds_.pop_back();
  }
  return file;
}

absl::StatusOr<int64_t> DelimitedFile::ForEachRow(const std::function<absl::Status(Cells)>& visit,
                                                  const OnProgress& on_progress) const {
  RF_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path_));
  CellSplitter splitter(separator_);
  // Files that were joined end to end have a header each.
  const bool header_may_recur = !header_.empty() && !IsPlainNumber(header_[0]);
  const bool has_names = width() > 1 && KindOf(0) == CellKind::kText;
  int64_t rows = -skipped_rows_;
  std::string open;  // The lines so far of a row that has a line break in quotes.
  const auto read_line = [&](std::string_view line) {
    if (!open.empty()) {
      line = open += Cat("\n", line);
    } else if (const LineKind kind = KindOfLine(line); kind != LineKind::kRow) {
      if (kind == LineKind::kEmpty || !has_names || rows <= 0 || line.size() < 2 ||
          !absl::ascii_isalnum(line[1]) || !splitter.Split(line.substr(1)) ||
          splitter.cells().size() != width()) {
        return absl::OkStatus();
      }
      return InvalidArgument("this could be a comment, or a name that starts with ",
                             Quote(line.substr(0, 1)),
                             "; put the name in quotes, or a space after the mark");
    }
    if (!splitter.Split(line) && rows >= 0) {
      if (open.empty()) open = line;
      return open.size() < kMostRowBytes ? absl::OkStatus()
                                         : InvalidArgument("a quote above it is never closed");
    }
    absl::Status status;
    if (rows < 0 || !header_may_recur || !std::ranges::equal(splitter.cells(), header_)) {
      if (rows++ >= 0) status = visit(splitter.cells());
    }
    open.clear();
    return status;
  };
  RF_RETURN_IF_ERROR(ForEachLine(file, read_line, on_progress));
  if (open.empty()) return std::max<int64_t>(rows, 0);
  return InvalidArgument("a quote is never closed in ", Quote(open.substr(0, open.find('\n'))));
}

std::string DelimitedFile::Describe(size_t column) const {
  return Cat("column ", column + 1,
             NameOf(column).empty() ? "" : Cat(" (", Quote(NameOf(column)), ")"));
}

absl::StatusOr<size_t> DelimitedFile::FindColumn(const std::string& wanted) const {
  const std::optional<int64_t> number = ParseInteger(wanted);
  if (number && *number >= 1 && static_cast<size_t>(*number) <= width()) return *number - 1;
  for (size_t column = 0; !number && column < width(); ++column) {
    const std::string name = NameOf(column);
    if (name == wanted || name.substr(0, name.find(':', 1)) == wanted) return column;
  }
  return InvalidArgument("there is no column ", Quote(wanted), "; it has those numbered 1 to ",
                         width(),
                         has_header() ? Cat(", called ", Quote(absl::StrJoin(names_, ", ")))
                                      : " and no header, unless you pass --header yes");
}

}  // namespace rowfleet
