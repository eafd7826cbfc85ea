// The cells of a line of text, and what they hold.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rowfleet {

using Cells = std::span<const std::string_view>;

// A line may end before its last empty cells.
inline std::string_view CellAt(Cells cells, size_t column) {
  return column < cells.size() ? cells[column] : "";
}

// Whether a comment may follow the cells of a line.
enum class Comments { kMayFollow, kNone };

// Splits lines at a separator, of which " " stands for any run of white space, and "" for none. It
// removes quotes, padding and comments.
class CellSplitter {
 public:
  explicit CellSplitter(std::string separator, Comments comments = Comments::kMayFollow)
      : separator_(std::move(separator)), comments_(comments) {}

  // False if the line ends inside quotes. The cells point into it, and last until the next call.
  bool Split(std::string_view line);

  Cells cells() const { return cells_; }

 private:
  bool TakeQuoted(std::string_view& rest, std::string_view& cell);
  size_t FindEnd(std::string_view rest, bool is_spaced) const;

  const std::string separator_;
  const Comments comments_;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
};

// Empty, or one of the ways in which programs write that a value is missing, such as "NA".
bool IsMissing(std::string_view cell);

// Takes a decimal comma too, unless it could be a separator of thousands.
std::optional<double> ParseCellNumber(std::string_view cell);

// An ISO 8601 date, perhaps with a time, as seconds since 1970. Without a zone it is in UTC.
std::optional<int64_t> ParseCellTime(std::string_view cell);

std::optional<bool> ParseCellBool(std::string_view cell);

// The word that a column's name comes down to: "user" for "User ID" and "user_id:token".
std::string StemOfColumn(std::string_view name);

bool IsAnyOf(std::string_view word, std::initializer_list<std::string_view> words);

}  // namespace rowfleet
