#include "partition/graph/input/cells.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/text.h"

namespace rowfleet {
namespace {

bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\v' || c == '\f'; }

bool IsSpreadsheetError(std::string_view text) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?",
                                              "#NUM!", "#NULL!"},
      [&](std::string_view error) { return text.starts_with(error); });
}

}  // namespace

// Returns where the cell that starts `rest` ends, at a separator or a comment. Names such as "C#"
// and URLs have a '#' too, so one starts a comment only after a space or a number.
size_t CellSplitter::FindEnd(std::string_view rest, bool is_spaced) const {
  const char first = separator_.empty() ? '\0' : separator_[0];
  for (size_t end = 0; end < rest.size(); ++end) {
    const char c = rest[end];
    if (is_spaced ? IsBlank(c) : c == first && rest.substr(end).starts_with(separator_)) return end;
    if (c != '#' || comments_ == Comments::kNone || IsSpreadsheetError(rest.substr(end))) continue;
    std::string_view before = rest.substr(0, end);
    const bool stands_alone = end + 1 == rest.size() || IsBlank(rest[end + 1]);
    if (end == 0 ? is_spaced : IsBlank(before.back()) && stands_alone) return end;
    while (!before.empty() && IsBlank(before.back())) before.remove_suffix(1);
    if (ParseNumber(before)) return end;
  }
  return rest.size();
}

bool CellSplitter::TakeQuoted(std::string_view& rest, std::string_view& cell) {
  size_t end = rest.find('"', 1);
  while (end != std::string_view::npos && rest.substr(end).starts_with("\"\""))
    end = rest.find('"', end + 2);
  if (end == std::string_view::npos) return false;
  cell = rest.substr(1, end - 1);
  if (cell.find('"') != std::string_view::npos)
    cell = unescaped_.emplace_back(absl::StrReplaceAll(std::string(cell), {{"\"\"", "\""}}));
  rest.remove_prefix(end + 1);
  return true;
}

bool CellSplitter::Split(std::string_view line) {
  const bool is_spaced =
      separator_ == " " || (separator_ == "\t" && line.find('\t') == std::string_view::npos);
  const auto is_padding = [&](char c) { return IsBlank(c) && (is_spaced || separator_[0] != c); };
  cells_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  while (true) {
    while (!line.empty() && is_padding(line.front())) line.remove_prefix(1);
    const std::string_view start = line;
    std::string_view cell;
    const bool is_quoted = line.starts_with('"');
    if (is_quoted && !TakeQuoted(line, cell)) return false;
    std::string_view text = line.substr(0, FindEnd(line, is_spaced));
    line.remove_prefix(text.size());
    while (!text.empty() && IsBlank(text.back())) text.remove_suffix(1);
    if (!text.empty()) cell = {start.data(), text.data() + text.size()};
    while (!cell.empty() && IsBlank(cell.front())) cell.remove_prefix(1);
    while (!cell.empty() && IsBlank(cell.back())) cell.remove_suffix(1);
    if (!is_spaced || is_quoted || !cell.empty()) cells_.push_back(cell);
    if (line.empty() || line.front() == '#') return true;
    line.remove_prefix(is_spaced ? 1 : separator_.size());
  }
}

bool IsMissing(std::string_view cell) {
  return IsAnyOf(cell,
                 {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N", "?"}) ||
         (cell.front() == '#' && IsSpreadsheetError(cell));
}

std::optional<double> ParseCellNumber(std::string_view cell) {
  const size_t comma = cell.find(',');
  if (comma == std::string_view::npos) return ParseNumber(cell);
  if (cell.size() - comma == 4 && !cell.starts_with("0,") && !cell.starts_with("-0,"))
    return std::nullopt;
  return ParseNumber(std::string(cell).replace(comma, 1, "."));
}

std::optional<int64_t> ParseCellTime(std::string_view cell) {
  if (cell.size() < 10 || cell[4] != '-' || !absl::ascii_isdigit(cell[0])) return std::nullopt;
  std::string text(cell);
  if (text.size() > 10 && text[10] == ' ') text[10] = 'T';
  for (const char* format :
       {"%Y-%m-%d", "%Y-%m-%dT%H:%M:%E*S", "%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%dT%H:%M"}) {
    absl::Time time;
    if (absl::ParseTime(format, text, &time, nullptr)) return absl::ToUnixSeconds(time);
  }
  return std::nullopt;
}

std::optional<bool> ParseCellBool(std::string_view cell) {
  if (IsAnyOf(cell, {"True", "true", "TRUE"})) return true;
  return IsAnyOf(cell, {"False", "false", "FALSE"}) ? std::optional(false) : std::nullopt;
}

std::string StemOfColumn(std::string_view name) {
  std::string stem = absl::AsciiStrToLower(std::string(name));
  // Neo4j marks the roles of its columns so, and RecBole adds a type after a colon.
  for (const auto& [mark, word] :
       {std::pair(":start_id", "start"), std::pair(":end_id", "end"), std::pair(":id", "id")}) {
    if (stem.find(mark) != std::string::npos) return word;
  }
  stem.resize(std::min(stem.size(), stem.find(':', 1)));
  std::erase_if(stem, [](char c) { return !absl::ascii_isalpha(c); });
  for (const std::string_view suffix : {"idx", "id", "node"}) {
    if (stem.ends_with(suffix) && stem != suffix) stem.resize(stem.size() - suffix.size());
  }
  return stem;
}

bool IsAnyOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace rowfleet
