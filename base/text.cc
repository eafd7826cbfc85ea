#include "base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace rowfleet {
namespace {

constexpr size_t kMaxNameBytes = 255;

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc0 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> kLowestOfLength = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLowestOfLength[length] || code > 0x10ffff || surrogate ? 0 : length;
}

// Levenshtein's distance, with a change counted as two edits, so that "lr" is not near "id".
size_t CountEdits(std::string_view from, std::string_view to) {
  std::vector<size_t> edits(to.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  for (const char letter : from) {
    size_t diagonal = edits[0]++;
    for (size_t i = 1; i <= to.size(); ++i) {
      const size_t kept = diagonal + (absl::ascii_tolower(letter) == to[i - 1] ? 0 : 2);
      diagonal = std::exchange(edits[i], std::min({kept, edits[i] + 1, edits[i - 1] + 1}));
    }
  }
  return edits.back();
}

}  // namespace

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() <= kMaxNameBytes) {
    const size_t length = PrintableLength(text);
    if (length == 0) {
      absl::StrAppendFormat(&quoted, "\\x%02x", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
      continue;
    }
    if (text[0] == '"' || text[0] == '\\') quoted += '\\';
    quoted += text.substr(0, length);
    text.remove_prefix(length);
  }
  return quoted + (text.empty() ? "\"" : "...\"");
}

bool IsPrintable(std::string_view text) {
  while (!text.empty() && PrintableLength(text) > 0) text.remove_prefix(PrintableLength(text));
  return text.empty();
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return Cat(bytes, " B");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return absl::StrFormat("%.1f %s", value, kUnits[unit]);
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<double> ParseNumber(std::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod({text.data(), text.size()}, &value) || !std::isfinite(value)) {
    return std::nullopt;
  }
  return value;
}

std::string_view NearestWord(std::string_view text, std::span<const std::string_view> words) {
  return *std::ranges::min_element(words, {}, [&](auto word) { return CountEdits(text, word); });
}

absl::Status CheckName(std::string_view what, std::string_view name) {
  if (name.empty()) return InvalidArgument("the ", what, " is empty");
  if (name.size() > kMaxNameBytes) {
    return InvalidArgument("the ", what, " has ", name.size(), " bytes, and the limit is ",
                           kMaxNameBytes);
  }
  if (!IsPrintable(name)) {
    return InvalidArgument("the ", what, " ", Quote(name), " is not printable UTF-8");
  }
  return absl::OkStatus();
}

std::optional<std::string> GetEnv(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace rowfleet
