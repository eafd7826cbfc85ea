#include <array>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "rowfleet/collective.h"

namespace rowfleet {
namespace {

constexpr std::array kOpNames = {"sum", "mean", "min", "max"};
constexpr std::array kCompressionNames = {"none", "float16", "bfloat16", "int8"};
constexpr std::array kStrategyNames = {"auto", "centralized", "tree(k)",
                                       "ring", "balanced",    "server"};

template <typename Enum>
std::string_view NameIn(std::span<const char* const> names, Enum value) {
  return static_cast<size_t>(value) < names.size() ? names[static_cast<size_t>(value)] : "?";
}

template <typename Enum>
absl::StatusOr<Enum> FindIn(std::span<const char* const> names, std::string_view name,
                            const char* what) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
  }
  return InvalidArgument("there is no ", what, " ", Quote(name), "; choose from ",
                         absl::StrJoin(names, ", "));
}

}  // namespace

absl::StatusOr<Strategy> Strategy::Parse(std::string_view text) {
  if (text.starts_with("tree(") && text.ends_with(")")) {
    const int64_t fanout = ParseInteger(text.substr(5, text.size() - 6)).value_or(0);
    if (fanout >= 1 && fanout <= std::numeric_limits<int>::max()) {
      return Tree(static_cast<int>(fanout));
    }
    return InvalidArgument("in ", Quote(text), ", the children of a node must be 1 or more");
  }
  RF_ASSIGN_OR_RETURN(const Kind found, FindIn<Kind>(kStrategyNames, text, "strategy"));
  return Strategy{found};
}

std::string Strategy::ToString() const {
  return kind == Kind::kTree ? Cat("tree(", fanout, ")") : Cat(NameIn(kStrategyNames, kind));
}

std::string_view NameOf(CollectiveOp op) { return NameIn(kOpNames, op); }

absl::StatusOr<CollectiveOp> ParseCollectiveOp(std::string_view name) {
  return FindIn<CollectiveOp>(kOpNames, name, "op");
}

std::string_view NameOf(Compression compression) { return NameIn(kCompressionNames, compression); }

absl::StatusOr<Compression> ParseCompression(std::string_view name) {
  return FindIn<Compression>(kCompressionNames, name, "compression");
}

}  // namespace rowfleet
