#include "partition/graph/input/column_roles.h"

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "partition/graph/input/cells.h"

namespace rowfleet {

ColumnRole RoleOfColumn(std::string_view name) {
  const std::string stem = StemOfColumn(name);
  const auto is = [&](std::initializer_list<std::string_view> words) {
    return IsAnyOf(stem, words);
  };
  // Alone, these two are more often times than nodes.
  if (is({"start", "end"}) && name.size() == stem.size()) return ColumnRole::kUnknown;
  if (is({"source", "src", "from", "head", "start", "subject"})) return ColumnRole::kSource;
  if (is({"target", "dst", "to", "dest", "destination", "tail", "end", "object"}))
    return ColumnRole::kTarget;
  if (is({"id", "idx", "node", "name", "nodename", "vertex", "key"})) return ColumnRole::kId;
  if (name.empty() || is({"unnamed", "index", "indexlevel", "edge", "e"}))
    return ColumnRole::kIndex;
  if (is({"user", "visitor", "customer", "buyer", "reviewer", "session", "author", "member",
          "playlist", "student"})) {
    return ColumnRole::kPerson;
  }
  if (is({"item",   "movie", "film",   "product",  "asin",   "sku",     "book",  "isbn",
          "artist", "song",  "track",  "business", "ad",     "article", "paper", "game",
          "anime",  "video", "recipe", "news",     "course", "joke"})) {
    return ColumnRole::kThing;
  }
  if (is({"weight", "rating", "bookrating", "score"})) return ColumnRole::kWeight;
  if (is({"time", "timestamp", "ts", "date", "datetime", "eventtime", "unixtime", "createdat"}))
    return ColumnRole::kTime;
  return is({"label", "labels", "class"}) ? ColumnRole::kLabel : ColumnRole::kUnknown;
}

bool NamesAnId(std::string_view name) {
  name = name.substr(0, name.find(':', 1));
  // "David" does not.
  const bool is_last_word =
      name.size() <= 3 || !absl::ascii_isalpha(static_cast<unsigned char>(name[name.size() - 3]));
  return (name.ends_with("id") && is_last_word) || name.ends_with("Id") || name.ends_with("ID");
}

ColumnRole RoleOfFirstWord(std::string_view name) {
  return RoleOfColumn(Cat(name.substr(0, name.find_first_of(" _.-")), "_id"));
}

}  // namespace rowfleet
