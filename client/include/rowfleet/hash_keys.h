// Turning strings into the keys of a keyed table. See docs/keyed-tables.md.
#pragma once

#include <cstdint>
#include <ranges>
#include <string_view>
#include <vector>

namespace rowfleet {

// Hashes the strings of one namespace, such as a column of the data. The same string has unrelated
// keys in different namespaces. Immutable, thread-safe and cheap to copy.
//
// Stored tables depend on the formula, so it never changes. With XXH3 of 64 bits, it is
//   XXH3(text, seed = XXH3(key_namespace, seed = 0)).
class KeyHasher {
 public:
  explicit KeyHasher(std::string_view key_namespace = {});

  // `text` is UTF-8, if the keys are to agree with those of Python's strings.
  int64_t operator()(std::string_view text) const;

 private:
  uint64_t seed_;
};

// Returns the key of each string in a range, such as a std::vector<std::string>.
template <std::ranges::input_range Strings>
std::vector<int64_t> HashKeys(const Strings& strings, std::string_view key_namespace = {}) {
  const KeyHasher hash(key_namespace);
  std::vector<int64_t> keys;
  if constexpr (std::ranges::sized_range<const Strings>) keys.reserve(std::ranges::size(strings));
  for (const auto& text : strings) keys.push_back(hash(text));
  return keys;
}

}  // namespace rowfleet
