#include "partition/graph/input/delimited_file.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text_file.h"
#include "partition/graph/input/column_roles.h"

namespace rowfleet {
namespace {

using Row = DelimitedFile::Row;

constexpr size_t kSampledLines = 400;
constexpr size_t kMostRowBytes = 1 << 20;
constexpr size_t kMostTitles = 10;
// The Python package starts its CSV files with this line. A header follows, and then only rows.
constexpr std::string_view kExactMark = "%%exact-csv";

enum class LineKind { kEmpty, kComment, kRow };

LineKind KindOfLine(std::string_view line) {
  if (!line.empty() && absl::ascii_isalnum(line[0])) return LineKind::kRow;
  if (line.find_first_not_of(" \t\v\f,;\"\x1a") == std::string_view::npos) return LineKind::kEmpty;
  const std::string_view text = line.substr(line.find_first_not_of(" \t\v\f"));
  // A spreadsheet quotes a comment that has the separator. Its broken cells are no comments.
  const bool is_one_quoted_cell =
      std::ranges::count(text, '"') == 2 && text[text.find_last_not_of(" \t,;")] == '"';
  const bool is_comment =
      text[0] == '%' || (text[0] == '#' && !IsMissing(text)) ||
      (is_one_quoted_cell && (text.starts_with("\"# ") || text.starts_with("\"%")));
  return is_comment ? LineKind::kComment : LineKind::kRow;
}

std::vector<Row> SplitAll(std::span<const std::string> lines, const std::string& separator,
                          Comments comments = Comments::kMayFollow) {
  CellSplitter splitter(separator, comments);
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
    const auto is_numeric = [&](const Row& row) {
      return StartsWithTwoNumbers(row) || (separator[0] == ';' && row.size() >= 2 &&
                                           ParseCellNumber(row[0]) && ParseCellNumber(row[1]));
    };
    if (splits(body, separator, is_numeric)) return separator;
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
  // Words alone may be one column of classes, such as "Case Based" under the header "topic".
  const bool has_numbers =
      !body.empty() && std::ranges::any_of(SplitAll(body.last(1), " ")[0], IsPlainNumber);
  const std::vector<Row> rows = SplitAll(has_numbers ? body : lines, " ");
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
  return !cell.empty() && (RoleOfColumn(cell) != ColumnRole::kUnknown || NamesAnId(cell));
}

int64_t KnownNamesIn(const Row& row) { return std::ranges::count_if(row, IsKnownName); }

bool IsRowOfUnits(const Row& row) {
  return std::ranges::all_of(row, [](const std::string& cell) {
    return cell.empty() || (cell[0] == '(' && cell.back() == ')') ||
           (cell[0] == '[' && cell.back() == ']');
  });
}

}  // namespace

absl::StatusOr<std::vector<std::string>> DelimitedFile::ReadFirstLines() {
  RF_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path_));
  std::vector<std::string> lines;
  size_t bytes = 0;
  bool is_open = false;  // The last line has ended inside quotes.
  const auto keep = [&](std::string_view line) {
    const LineKind kind = is_exact_ ? LineKind::kRow : KindOfLine(line);
    is_exact_ |= bytes == 0 && line == kExactMark;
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
  const auto is_in_data = [&](const std::string& cell) {
    return !IsMissing(cell) && KindOfCell(cell) == CellKind::kText &&
           std::ranges::any_of(sample_, [&](const Row& other) {
             return other != row && std::ranges::count(other, cell) > 0;
           });
  };
  if (KnownNamesIn(row) == 0 && std::ranges::any_of(row, is_in_data)) return false;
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
         (std::ranges::count_if(row, is_name) >= std::min<int64_t>(2, std::ssize(row)) ||
          (is_name(row[0]) && RoleOfColumn(row[0]) == ColumnRole::kId));
}

absl::Status DelimitedFile::SkipPreamble(const std::vector<std::string>& lines,
                                         std::optional<bool> header) {
  const auto skip = [&] {
    sample_.erase(sample_.begin());
    ++skipped_rows_;
  };
  while (sample_.size() > 1 && titles_.size() < kMostTitles && !is_matrix_market() &&
         !IsPlainNumber(sample_[0].empty() ? "" : sample_[0][0])) {
    const bool is_short = FilledWidth(sample_[0]) < 2 && width() >= 2;
    // A title that has the separator could be data, unless the line below has a header's words.
    const bool is_above_header =
        header.value_or(true) && sample_.size() > 2 && KnownNamesIn(sample_[0]) == 0 &&
        (KnownNamesIn(sample_[1]) > 0 || sample_[0].size() != width()) && IsHeader(sample_[1]);
    const bool has_units = !is_short && KnownNamesIn(sample_[0]) > 0 && IsRowOfUnits(sample_[1]);
    if (!is_short && !is_above_header && !has_units) break;
    if (has_units) std::swap(sample_[0], sample_[1]);
    titles_.push_back(absl::StrJoin(sample_[0], separator_));
    skip();
  }
  if (sample_.empty()) return absl::OkStatus();
  const Row first = sample_[0];
  const auto is_count = [](const std::string& cell) {
    return ParseInteger(cell).value_or(-1) >= 0;
  };
  const bool is_all_numbers = std::ranges::count(kinds_, CellKind::kNumber) == std::ssize(kinds_);
  if (is_matrix_market() ||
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
                       (CountsFromZero(first) && separator_ != " " && comments_.empty());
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
  const bool is_counts = std::ranges::all_of(names_, IsPlainNumber) && !CountsFromZero(names_);
  const bool names_have_spaces = separator_ == " " && filled == 2 && named > 2;
  if (is_counts || names_have_spaces) {
    names_.clear();
  } else if (filled == named + 1 && data_starts_quoted) {
    names_.insert(names_.begin(), "");  // R adds row names.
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
  if (file.is_exact_) {
    file.separator_ = ",";
    file.comments_.clear();
    file.sample_ = SplitAll(lines, file.separator_, Comments::kNone);
    if (!lines.empty()) file.TakeFirstRowAsHeader();
    file.InferKinds(file.sample_);
    file.kinds_.resize(file.names_.size());
    return file;
  }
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

absl::Status DelimitedFile::CheckIsComment(std::string_view line) const {
  CellSplitter splitter(separator_, Comments::kNone);
  const bool could_be_row = width() > 1 && KindOf(0) == CellKind::kText && line.size() > 1 &&
                            line[1] != ' ' && line[1] != line[0] && splitter.Split(line) &&
                            splitter.cells().size() == width();
  if (!could_be_row) return absl::OkStatus();
  return InvalidArgument("this could be a comment, or a name that starts with ",
                         Quote(line.substr(0, 1)),
                         "; put the name in quotes, or a space after the mark");
}

absl::Status DelimitedFile::CheckIsInQuotes(std::string_view line) const {
  const std::vector<std::string> cells = absl::StrSplit(std::string(line), separator_);
  if (is_exact_ || width() < 2 || cells.size() != width() ||
      (separator_ != "\t" && !IsPlainNumber(cells[0]))) {
    return absl::OkStatus();
  }
  return InvalidArgument("it looks like a row, but a quote above it is still open; close that");
}

absl::StatusOr<int64_t> DelimitedFile::ForEachRow(const std::function<absl::Status(Cells)>& visit,
                                                  const OnProgress& on_progress) const {
  RF_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path_));
  // In text, a '#' may be part of a name.
  const bool has_text = std::ranges::count(kinds_, CellKind::kText) > 0;
  CellSplitter splitter(separator_, is_exact_ || has_text ? Comments::kNone : Comments::kMayFollow);
  // Files that were joined end to end have a header each.
  const bool header_may_recur = !is_exact_ && !header_.empty() && !IsPlainNumber(header_[0]);
  int64_t rows = -skipped_rows_ - (is_exact_ ? 1 : 0);
  std::string open;  // The lines so far of a row that has a line break in quotes.
  const auto read_line = [&](std::string_view line) {
    if (!open.empty()) {
      RF_RETURN_IF_ERROR(CheckIsInQuotes(line));
      line = open += Cat("\n", line);
    } else if (const LineKind kind = KindOfLine(line); kind != LineKind::kRow && !is_exact_) {
      const bool is_among_data = rows > 0 || (rows == 0 && has_header());
      return kind == LineKind::kComment && is_among_data ? CheckIsComment(line) : absl::OkStatus();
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
