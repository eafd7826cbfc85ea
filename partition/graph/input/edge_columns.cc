#include "partition/graph/input/edge_columns.h"

#include <algorithm>

#include "base/status.h"

namespace rowfleet {
namespace {

constexpr const char* kNameTheColumns = "; name the source and the target, as in --columns 2,3";

template <typename Predicate>
std::vector<size_t> ColumnsWhere(const DelimitedFile& file, Predicate holds) {
  std::vector<size_t> found;
  for (size_t column = 0; column < file.width(); ++column) {
    if (holds(column)) found.push_back(column);
  }
  return found;
}

// Whether all its numbers are times since 1995, in seconds or in thousandths of them and so on.
bool LooksLikeUnixTimes(const DelimitedFile& file, size_t column) {
  return std::ranges::any_of(std::initializer_list<double>{1, 1e3, 1e6, 1e9}, [&](double unit) {
    return std::ranges::all_of(file.sample(), [&](const DelimitedFile::Row& row) {
      const double seconds = ParseNumber(column < row.size() ? row[column] : "").value_or(0) / unit;
      return seconds > 0.79e9 && seconds < 2.2e9;
    });
  });
}

bool IsValueColumn(const DelimitedFile& file, size_t column) {
  const ColumnRole role = RoleOfColumn(file.NameOf(column));
  return file.KindOf(column) == CellKind::kTime || role == ColumnRole::kTime ||
         role == ColumnRole::kWeight || role == ColumnRole::kLabel;
}

absl::StatusOr<std::pair<size_t, size_t>> InferEnds(const DelimitedFile& file) {
  const std::vector<size_t> sources = ColumnsOfRole(file, ColumnRole::kSource);
  const std::vector<size_t> targets = ColumnsOfRole(file, ColumnRole::kTarget);
  if (sources.size() == 1 && targets.size() == 1) return std::pair(sources[0], targets[0]);
  if (file.width() == 2 && (file.KindOf(0) == CellKind::kTime || file.KindOf(1) == CellKind::kTime))
    return InvalidArgument("one of its two columns holds dates", kNameTheColumns);
  if (file.width() <= 2) return std::pair<size_t, size_t>(0, 1);

  const ColumnRole leading =
      file.has_header() ? RoleOfColumn(file.NameOf(0)) : ColumnRole::kUnknown;
  if (leading == ColumnRole::kId && IsAnyOf(StemOfColumn(file.NameOf(0)), {"id", "idx"}) &&
      StemOfColumn(file.NameOf(0)) != StemOfColumn(file.NameOf(1))) {
    return InvalidArgument(Quote(file.NameOf(0)), " could be a node's or the edge's",
                           kNameTheColumns);
  }
  const size_t first = leading == ColumnRole::kIndex ? 1 : 0;
  const auto is_text = [&](size_t column) { return file.KindOf(column) == CellKind::kText; };
  std::string doubt;
  for (const size_t column : {first + 1, first}) {
    if (IsValueColumn(file, column)) doubt = Cat(file.Describe(column), " seems to hold no nodes");
  }
  if (!file.has_header() && LooksLikeUnixTimes(file, 0) && !LooksLikeUnixTimes(file, 1))
    doubt = "column 1 seems to hold times";
  const auto has_target_word = [&](size_t column) {
    return RoleOfFirstWord(file.NameOf(column)) == ColumnRole::kTarget && column > first + 1;
  };
  if (RoleOfFirstWord(file.NameOf(first + 1)) == ColumnRole::kSource &&
      !ColumnsWhere(file, has_target_word).empty()) {
    doubt = Cat(file.Describe(first + 1), " seems to be about the sources");
  }
  // DIMACS starts each line with a letter.
  const auto has_letter = [](const DelimitedFile::Row& row) {
    return row.size() > 2 && row[0].size() == 1 && ParseInteger(row[1]) && ParseInteger(row[2]);
  };
  if (is_text(0) && has_letter(file.sample().back())) doubt = "column 1 seems to hold no nodes";
  // The triples of a knowledge graph have the relation in the middle.
  if (doubt.empty() && is_text(first + 1) && first + 2 < file.width() &&
      is_text(first + 2) == is_text(first) && !file.sample()[0].back().ends_with('}')) {
    doubt =
        Cat("the targets could be in ", file.Describe(first + 1), " or ", file.Describe(first + 2));
  }
  if (doubt.empty()) return std::pair(first, first + 1);
  const std::vector<size_t> ids = ColumnsWhere(file, [&](size_t column) {
    const ColumnRole role = RoleOfColumn(file.NameOf(column));
    return column >= first && (role == ColumnRole::kPerson || role == ColumnRole::kThing ||
                               NamesAnId(file.NameOf(column)));
  });
  if (ids.size() == 2) return std::pair(ids[0], ids[1]);
  return InvalidArgument(doubt, kNameTheColumns);
}

// Neo4j writes ":START_ID(Person)".
std::string IdSpaceOf(const std::string& name) {
  const size_t open = name.find("_ID(");
  return open == std::string::npos ? "" : name.substr(open + 4, name.find(')', open) - open - 4);
}

}  // namespace

std::vector<size_t> ColumnsOfRole(const DelimitedFile& file, ColumnRole role) {
  return ColumnsWhere(file, [&](size_t column) {
    return file.has_header() && RoleOfColumn(file.NameOf(column)) == role;
  });
}

std::string FeatureNameOf(const DelimitedFile& file, size_t column) {
  std::string name = file.NameOf(column);
  name.erase(0, name.find_first_not_of(':'));
  name.resize(std::min(name.size(), name.find(':')));
  std::ranges::replace_if(
      name, [](char c) { return c == '~' || c == '/'; }, '_');
  return name;
}

absl::StatusOr<NamedColumn> FindNamedColumn(const DelimitedFile& file, const std::string& wanted) {
  const size_t mark = file.FindColumn(wanted).ok() ? std::string::npos : wanted.find('=');
  RF_ASSIGN_OR_RETURN(const size_t column, file.FindColumn(wanted.substr(mark + 1)));
  return NamedColumn{
      mark == std::string::npos ? FeatureNameOf(file, column) : wanted.substr(0, mark), column};
}

absl::StatusOr<EdgeColumns> EdgeColumns::Choose(const DelimitedFile& file,
                                                const std::vector<std::string>& wanted) {
  EdgeColumns columns{.were_asked_for = !wanted.empty()};
  if (wanted.size() == 1) return InvalidArgument("--columns needs a source and a target");
  if (!wanted.empty()) {
    RF_ASSIGN_OR_RETURN(columns.source, file.FindColumn(wanted[0]));
    RF_ASSIGN_OR_RETURN(columns.target, file.FindColumn(wanted[1]));
    for (const std::string& feature : std::span(wanted).subspan(2)) {
      RF_ASSIGN_OR_RETURN(columns.features.emplace_back(), FindNamedColumn(file, feature));
      if (columns.features.back().name.empty())
        return InvalidArgument("give column ", feature, " a name, as in weight=", feature);
    }
    return columns;
  }
  if (file.sample().empty()) return columns;
  RF_ASSIGN_OR_RETURN(std::tie(columns.source, columns.target), InferEnds(file));
  for (size_t column = 0; column < file.width(); ++column) {
    const ColumnRole role = RoleOfColumn(file.NameOf(column));
    if ((role == ColumnRole::kWeight || role == ColumnRole::kTime) && column != columns.source &&
        column != columns.target && file.KindOf(column) != CellKind::kText) {
      columns.features.push_back({FeatureNameOf(file, column), column});
    }
  }
  return columns;
}

std::optional<std::string> SuggestEdgeType(const DelimitedFile& file, const EdgeColumns& columns) {
  const std::string source = file.NameOf(columns.source);
  const std::string target = file.NameOf(columns.target);
  if (IdSpaceOf(source) != IdSpaceOf(target))
    return Cat(IdSpaceOf(source), ":to:", IdSpaceOf(target));
  const auto roles = std::minmax({RoleOfColumn(source), RoleOfColumn(target)});
  if (roles == std::pair(ColumnRole::kPerson, ColumnRole::kThing))
    return Cat(StemOfColumn(source), ":to:", StemOfColumn(target));
  // KONECT's first line says "bip" for a bipartite graph.
  const bool is_bipartite = !file.comments().empty() && file.comments()[0].starts_with("% bip");
  return is_bipartite ? std::optional<std::string>("left:to:right") : std::nullopt;
}

}  // namespace rowfleet
