// Which columns of a text edge list hold what.
#pragma once

#include <string>
#include <vector>

#include "partition/graph/input/column_roles.h"
#include "partition/graph/input/delimited_file.h"

namespace rowfleet {

struct NamedColumn {
  std::string name;
  size_t column = 0;
};

// Takes "COLUMN" or "NAME=COLUMN". The name is empty if only a header could give one, and none
// does.
absl::StatusOr<NamedColumn> FindNamedColumn(const DelimitedFile& file, const std::string& wanted);

std::vector<size_t> ColumnsOfRole(const DelimitedFile& file, ColumnRole role);

// The header's name for a column, as the name of a feature.
std::string FeatureNameOf(const DelimitedFile& file, size_t column);

struct EdgeColumns {
  // `wanted` is --columns. Without it, this fails rather than guess where a guess could be wrong.
  static absl::StatusOr<EdgeColumns> Choose(const DelimitedFile& file,
                                            const std::vector<std::string>& wanted);

  size_t source = 0;
  size_t target = 1;
  std::vector<NamedColumn> features = {};
  bool were_asked_for = false;
};

// If the header says that the two ends are different kinds of thing, returns an edge type for them.
std::optional<std::string> SuggestEdgeType(const DelimitedFile& file, const EdgeColumns& columns);

}  // namespace rowfleet
