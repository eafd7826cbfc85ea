// Building and checking the text that people read and write.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace rowfleet {
namespace text_internal {

// Adapts a value for absl::StrCat(): Debian's Abseil has its own string_view, and cannot print an
// enum class.
template <typename T>
decltype(auto) Printable(const T& value) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return absl::string_view(value.data(), value.size());
  } else if constexpr (std::is_enum_v<T>) {
    return +static_cast<std::underlying_type_t<T>>(value);
  } else {
    return value;
  }
}

}  // namespace text_internal

template <typename... Parts>
std::string Cat(const Parts&... parts) {
  return absl::StrCat(text_internal::Printable(parts)...);
}

// `text` in double quotes, with control characters and broken UTF-8 escaped, cut if very long.
std::string Quote(std::string_view text);

// Whether `text` is UTF-8 with no control characters.
bool IsPrintable(std::string_view text);

// Formats a size, as in "1.5 GiB".
std::string FormatBytes(uint64_t bytes);

// Parses all of `text` as a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);

// Names of tables, jobs, roles and types are 1 to 255 bytes of UTF-8 with no control characters.
// `what` is as in "table name".
absl::Status CheckName(std::string_view what, std::string_view name);

// Parses all of `text` as a finite number, whatever the locale.
std::optional<double> ParseNumber(std::string_view text);

// Returns the word with the least edit distance from `text`. `words` must not be empty.
std::string_view NearestWord(std::string_view text, std::span<const std::string_view> words);

// Returns the environment variable's value, or nullopt if it is unset or empty.
std::optional<std::string> GetEnv(const char* name);

}  // namespace rowfleet
