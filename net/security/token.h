// The fleet's shared secret.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace rowfleet {

inline constexpr size_t kMaxTokenBytes = 1024;

// `given`, or else ROWFLEET_TOKEN, or else the file that ROWFLEET_TOKEN_FILE names. Empty if there
// is none. White space around it is dropped.
absl::StatusOr<std::string> ResolveToken(const std::optional<std::string>& given);

// A file with no token in it is an error, so that a mistake cannot turn authentication off.
absl::StatusOr<std::string> ReadTokenFile(const std::string& path);

// Compares in a time that does not depend on where the two differ.
bool TokensMatch(std::string_view expected, std::string_view offered);

}  // namespace rowfleet
