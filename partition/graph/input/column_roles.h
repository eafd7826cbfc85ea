// What the names in a header usually mean.
#pragma once

#include <string_view>

namespace rowfleet {

enum class ColumnRole {
  kUnknown,
  kSource,
  kTarget,
  kId,      // Of a node, or of whatever a row stands for.
  kIndex,   // Counts the rows, as pandas and R add.
  kPerson,  // As "user". With a kThing, it suggests two types of node.
  kThing,   // As "item".
  kWeight,
  kTime,
  kLabel,
};

ColumnRole RoleOfColumn(std::string_view name);

// kSource for "from_account".
ColumnRole RoleOfFirstWord(std::string_view name);

// Whether the name says that the column has ids, as "movieId" does.
bool NamesAnId(std::string_view name);

}  // namespace rowfleet
