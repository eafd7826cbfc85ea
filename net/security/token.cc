#include "net/security/token.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text_file.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::string> CheckToken(std::string token) {
  absl::StripAsciiWhitespace(&token);
  if (token.empty()) return InvalidArgument("the token is empty");
  // gRPC's metadata cannot carry anything else.
  if (token.size() > kMaxTokenBytes || !std::ranges::all_of(token, absl::ascii_isprint)) {
    return InvalidArgument("a token is one line of at most ", kMaxTokenBytes,
                           " printable ASCII characters");
  }
  return token;
}

}  // namespace

absl::StatusOr<std::string> ResolveToken(const std::optional<std::string>& given) {
  if (given) return given->empty() ? std::string() : CheckToken(*given);
  if (const auto token = GetEnv("ROWFLEET_TOKEN")) {
    return Annotate(CheckToken(*token), "ROWFLEET_TOKEN");
  }
  if (const auto path = GetEnv("ROWFLEET_TOKEN_FILE")) return ReadTokenFile(*path);
  return std::string();
}

absl::StatusOr<std::string> ReadTokenFile(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  return Annotate(CheckToken(NormalizeText(bytes)), "token file ", Quote(path));
}

bool TokensMatch(std::string_view expected, std::string_view offered) {
  volatile size_t difference = expected.size() ^ offered.size();
  for (size_t i = 0; i < expected.size(); ++i) {
    const char other = i < offered.size() ? offered[i] : '\0';
    difference = difference | static_cast<unsigned char>(expected[i] ^ other);
  }
  return difference == 0;
}

}  // namespace rowfleet
