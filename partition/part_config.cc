#include "partition/part_config.h"

#include <algorithm>

#include "base/document.h"
#include "tensor/files/dgl_tensors.h"

namespace rowfleet {
namespace {

using TypeRanges = PartitionBook::TypeRanges;

// The names that differ between nodes and edges.
struct Side {
  const char* map;
  const char* types;
  const char* total;
  const char* default_type;
  const char* prefix;
};

constexpr Side kNodeSide{"node_map", "ntypes", "num_nodes", kDefaultNodeType, "node~"};
constexpr Side kEdgeSide{"edge_map", "etypes", "num_edges", kDefaultEdgeType, "edge~"};

// Reads a type's ranges from pairs of a start and an end or, in DGL's older form, from the ends
// alone.
absl::StatusOr<TypeRanges> ReadRanges(const std::string& type, const Field& list, int64_t parts) {
  RF_ASSIGN_OR_RETURN(const std::vector<Field> items, list.Items());
  if (std::ssize(items) != parts)
    return list.Expected(Cat("a range for each of the ", parts, " parts"));
  TypeRanges ranges{type};
  int64_t start = 0;
  for (const Field& item : items) {
    std::vector<Field> bounds = {item};
    if (item.is_list()) {
      bounds = *item.Items();
      if (bounds.size() != 2) return item.Expected("a start and an end");
      // DGL's distributed pipeline writes [-1, -1] for a type that the part lacks.
      if (bounds[0].AsInteger(-1, -1).ok() && bounds[1].AsInteger(-1, -1).ok()) {
        ranges.ranges.push_back({start, start});
        continue;
      }
      RF_ASSIGN_OR_RETURN(start, bounds[0].AsInteger(0));
    }
    RF_ASSIGN_OR_RETURN(const int64_t end, bounds.back().AsInteger(start));
    ranges.ranges.push_back({std::exchange(start, end), end});
  }
  return ranges;
}

// Returns the names of the types, in the order of their ids.
absl::StatusOr<std::vector<std::string>> ReadTypes(const Field& file, const Side& side) {
  const std::optional<Field> listed = file.Find(side.types);
  if (!listed) return std::vector<std::string>{side.default_type};
  RF_ASSIGN_OR_RETURN(const std::vector<Field> entries, listed->Entries());
  std::vector<std::string> types(entries.size());
  for (const Field& entry : entries) {
    if (&side == &kEdgeSide && entry.key().find(':') == std::string::npos) {
      return entry.Error("an edge type is SRC:REL:DST, which DGL has written since 1.0; convert ",
                         "the file with DGL's change_etype_to_canonical_etype.py");
    }
    RF_RETURN_IF_ERROR(Annotate(CheckBookPolicyName(side.prefix + entry.key()), entry.place()));
    RF_ASSIGN_OR_RETURN(const int64_t id, entry.AsInteger(0, std::ssize(entries) - 1));
    if (!types[id].empty()) return entry.Error(Quote(types[id]), " has the same id");
    types[id] = entry.key();
  }
  return types;
}

absl::StatusOr<std::vector<TypeRanges>> ReadSide(const Field& file, const Side& side,
                                                 int64_t parts) {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> types, ReadTypes(file, side));
  RF_ASSIGN_OR_RETURN(const Field map, file.Get(side.map));
  if (!map.is_map() && !(map.is_list() && types.size() == 1)) {
    return map.Expected("the ranges of each type's ids, which DGL writes when it reshuffles them");
  }
  for (const Field& entry : map.Entries().value_or(std::vector<Field>())) {
    if (std::ranges::count(types, entry.key()) > 0) continue;
    return entry.Error("this type is not in ", Quote(side.types));
  }
  std::vector<TypeRanges> all;
  __int128_t sum = 0;
  for (const std::string& type : types) {
    RF_ASSIGN_OR_RETURN(const Field list, map.is_list() ? map : map.Get(type));
    RF_ASSIGN_OR_RETURN(all.emplace_back(), ReadRanges(type, list, parts));
    for (const auto [start, end] : all.back().ranges) sum += end - start;
  }
  RF_ASSIGN_OR_RETURN(const auto total, file.Get<int64_t>(side.total));
  if (sum == total) return all;
  return map.Error("the ranges hold ", static_cast<uint64_t>(sum), " ids, and ", side.total, " is ",
                   total);
}

absl::StatusOr<PartConfig::Table> TableOf(const PartConfig& config, const Side& side, int part,
                                          StoredTensor rows) {
  // The name of a type may have slashes too.
  size_t slash = rows.name.find('/');
  for (size_t at = slash; at != std::string::npos; at = rows.name.find('/', at + 1)) {
    if (config.book.FindPolicy(side.prefix + rows.name.substr(0, at)).ok()) slash = at;
  }
  const std::string type =
      slash == std::string::npos ? side.default_type : rows.name.substr(0, slash);
  RF_ASSIGN_OR_RETURN(const Policy policy, config.book.FindPolicy(side.prefix + type));
  if (rows.shape.empty() || rows.shape[0] != policy.RowsIn(part)) {
    return InvalidArgument("its shape is ", FormatShape(rows.shape), ", and by the ", side.map,
                           " part ", part, " has ", policy.RowsIn(part), " rows of ", Quote(type));
  }
  if (rows.dtype == DType::kUint8 && config.bool_features.contains(rows.name)) {
    rows.dtype = DType::kBool;
  }
  TableSpec spec{Cat(policy.name(), "~", rows.name.substr(slash + 1)), rows.dtype, rows.shape,
                 policy.name()};
  spec.shape[0] = policy.rows();
  RF_RETURN_IF_ERROR(CheckTableSpec(spec));
  return PartConfig::Table{std::move(spec), std::move(rows)};
}

absl::StatusOr<std::vector<PartConfig::Table>> ListedTables(const PartConfig& config, int part) {
  std::vector<PartConfig::Table> tables;
  for (const auto& [side, path] : {std::pair(&kNodeSide, config.parts[part].node_features),
                                   std::pair(&kEdgeSide, config.parts[part].edge_features)}) {
    const Policy all = config.book.FindPolicy(side->prefix + std::string(side->default_type))
                           .value_or(config.book.policies()[0]);
    if (path.empty() || (all.RowsIn(part) == 0 && absl::IsNotFound(InputFile::Open(path).status())))
      continue;
    RF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> tensors, FindDglTensors(path));
    for (const StoredTensor& rows : tensors) {
      RF_ASSIGN_OR_RETURN(tables.emplace_back(),
                          Annotate(TableOf(config, *side, part, rows), rows.Describe()));
    }
  }
  return tables;
}

absl::Status ReadIdFolders(const Field& file, PartConfig& config) {
  const std::optional<Field> own = file.Find("rowfleet");
  const std::optional<Field> folders = own ? own->Find("folders") : std::nullopt;
  if (!own) return absl::OkStatus();
  RF_RETURN_IF_ERROR(own->Read("numbering", config.numbering));
  RF_RETURN_IF_ERROR(own->Read("edges", config.edge_list));
  if (!config.edge_list.empty()) config.edge_list = PathBeside(config.path, config.edge_list);
  std::vector<std::string> named;
  RF_RETURN_IF_ERROR(own->Read("named", named));
  config.named_types.insert(named.begin(), named.end());
  for (const Policy& policy : config.book.policies()) {
    std::string folder;
    if (folders) RF_RETURN_IF_ERROR(folders->Read(policy.name(), folder));
    if (!folders || !folder.empty())
      config.id_folders[policy.name()] = PathBeside(config.path, folder);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PartConfig> PartConfig::Load(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const Field file, Field::Load("part config", path));
  std::vector<std::string> bools;
  if (const std::optional<Field> own = file.Find("rowfleet")) {
    RF_RETURN_IF_ERROR(own->CheckFormat(kPartitionFormat));
    RF_RETURN_IF_ERROR(own->Read("bool_features", bools));
  }
  RF_ASSIGN_OR_RETURN(const Field count, file.Get("num_parts"));
  RF_ASSIGN_OR_RETURN(const int64_t parts, count.AsInteger(1, kMaxPartitions));
  RF_ASSIGN_OR_RETURN(const auto node_types, ReadSide(file, kNodeSide, parts));
  RF_ASSIGN_OR_RETURN(const auto edge_types, ReadSide(file, kEdgeSide, parts));
  RF_ASSIGN_OR_RETURN(PartitionBook book,
                      Annotate(PartitionBook::FromRanges(node_types, edge_types), file.place()));
  PartConfig config{std::move(book), {}, {bools.begin(), bools.end()}, path};
  file.Read("graph_name", config.name).IgnoreError();
  RF_RETURN_IF_ERROR(ReadIdFolders(file, config));
  for (int part = 0; part < parts; ++part) {
    RF_ASSIGN_OR_RETURN(const Field files, file.Get(Cat("part-", part)));
    Files& paths = config.parts.emplace_back();
    RF_RETURN_IF_ERROR(files.Read("node_feats", paths.node_features));
    RF_RETURN_IF_ERROR(files.Read("edge_feats", paths.edge_features));
    files.Read("part_graph", paths.graph).IgnoreError();  // Only sampling needs it.
    for (std::string* one : {&paths.node_features, &paths.edge_features, &paths.graph}) {
      if (!one->empty()) *one = PathBeside(path, *one);
    }
  }
  return config;
}

absl::StatusOr<std::vector<PartConfig::Table>> PartConfig::TablesOf(int part) const {
  RF_ASSIGN_OR_RETURN(std::vector<Table> tables, ListedTables(*this, part));
  for (const Policy& policy : book.policies()) {
    if (policy.RowsIn(part) > 0 || policy.rows() == 0) continue;
    const auto is_of_type = [&](const Table& table) { return table.spec.policy == policy.name(); };
    const int other = policy.Locate(0).partition;
    absl::StatusOr<std::vector<Table>> theirs = ListedTables(*this, other);
    if (!theirs.ok()) {
      // Part 0's server tells the others which tables there are.
      if (part != 0 || !id_folders.empty() || std::ranges::any_of(tables, is_of_type)) continue;
      return Annotate(theirs.status(), "part 0 has no ", Quote(policy.name()),
                      ", so its server needs part ", other, "'s files to know of their features");
    }
    std::erase_if(tables, is_of_type);
    for (Table& table : *theirs) {
      table.rows.shape[0] = 0;
      if (is_of_type(table)) tables.push_back(std::move(table));
    }
  }
  return tables;
}

}  // namespace rowfleet
