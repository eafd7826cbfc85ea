#include "partition/graph/graph.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "partition/graph/input/feature_source.h"
#include "partition/graph/input/ogb_folder.h"
#include "partition/part_config.h"

namespace rowfleet {
namespace {

// Fails unless a fleet could serve the feature as a table.
absl::Status CheckFeature(const Feature& feature, std::string_view policy) {
  RF_RETURN_IF_ERROR(CheckName("feature name", feature.name));
  if (feature.name.find_first_of("~/") != std::string::npos)
    return InvalidArgument("the feature name ", Quote(feature.name), " has a '~' or a '/'");
  return CheckTableSpec(
      {Cat(policy, "~", feature.name), feature.tensor.dtype, feature.tensor.shape});
}

absl::Status AddFeatures(std::vector<Feature> added, std::string_view policy, int64_t rows,
                         std::vector<Feature>& features) {
  for (Feature& feature : added) {
    const std::string described = feature.tensor.Describe();
    RF_RETURN_IF_ERROR(Annotate(CheckFeature(feature, policy), described));
    if (feature.tensor.shape[0] != rows)
      return InvalidArgument(described, " has ", feature.tensor.shape[0], " rows, and needs ",
                             rows);
    const auto twin = std::ranges::find(features, feature.name, &Feature::name);
    if (twin != features.end()) {
      return InvalidArgument(twin->tensor.Describe(), " and ", described, " would both be called ",
                             Quote(feature.name));
    }
    features.push_back(std::move(feature));
  }
  return absl::OkStatus();
}

// Finds the type that a feature names. With no name there must be only one, and an edge type may be
// named by its relation alone.
template <typename Type>
absl::StatusOr<size_t> FindType(const std::vector<Type>& types, const FeatureFile& file) {
  std::vector<size_t> found;
  std::string names;
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].name == file.type) return i;
    if (file.type.empty() || types[i].name.find(Cat(":", file.type, ":")) != std::string::npos)
      found.push_back(i);
    names += Cat(i == 0 ? "" : ", ", Quote(types[i].name));
  }
  if (found.size() == 1) return found[0];
  return InvalidArgument("say which type ", Quote(file.path), " is for, as in TYPE~NAME=FILE; the ",
                         "types are ", names);
}

class GraphLoader {
 public:
  explicit GraphLoader(PartitionJob& job) : job_(job), options_(job.options) {}

  absl::StatusOr<InputGraph> Load() {
    job_.BeginStep("opening the files");
    if (!options_.edges.empty()) options_.edge_files.push_back({options_.edges});
    RF_RETURN_IF_ERROR(ExpandOgbFolders(options_, job_));
    RF_RETURN_IF_ERROR(OpenEdgeLists());
    RF_RETURN_IF_ERROR(OpenFeatures(options_.node_features, graph_.node_types, node_sources_));
    RF_RETURN_IF_ERROR(OpenFeatures(options_.edge_features, graph_.edge_types, edge_sources_));
    RF_RETURN_IF_ERROR(ReadEdges());
    for (size_t type = 0; type < graph_.node_types.size(); ++type)
      RF_RETURN_IF_ERROR(ReadNodes(type));
    for (size_t type = 0; type < lists_.size(); ++type) {
      RF_RETURN_IF_ERROR(ReadEdgeFeatures(type));
      RF_RETURN_IF_ERROR(RenumberEnds(graph_.edge_types[type]));
    }
    for (NodeType& type : graph_.node_types) type.nodes.EndReading();
    RF_RETURN_IF_ERROR(AddReverseEdges());
    return std::move(graph_);
  }

 private:
  absl::Status OpenEdgeLists() {
    std::vector<EdgeFile>& files = options_.edge_files;
    if (files.empty()) return InvalidArgument("there is no edge list");
    std::ranges::stable_sort(files, {}, &EdgeFile::type);
    std::map<std::string, bool> has_names;
    for (const auto& [type, count] : options_.nodes_by_type) has_names[type] = false;
    std::vector<std::vector<std::string>> ends;
    for (const EdgeFile& file : files) {
      const std::string type = file.type.empty() ? kDefaultEdgeType : file.type;
      RF_RETURN_IF_ERROR(CheckBookPolicyName("edge~" + type));
      ends.push_back(absl::StrSplit(type, ':'));
      const bool is_default =
          ends.back()[0] == kDefaultNodeType || ends.back()[2] == kDefaultNodeType;
      if (is_default && (files.size() > 1 || type != kDefaultEdgeType))
        return InvalidArgument(
            "give each of several edge lists a type, as in user:rates:item=FILE");
      if (!lists_.empty() && lists_.back().file().type == file.type)
        return InvalidArgument("there are two edge lists of the type ", Quote(type), "; join them");
      RF_ASSIGN_OR_RETURN(EdgeList list, EdgeList::Open(file, job_));
      has_names[ends.back()[0]] |= list.SourcesAreNames();
      has_names[ends.back()[2]] |= list.TargetsAreNames();
      lists_.push_back(std::move(list));
      graph_.edge_types.push_back({type});
    }
    // A type may have features and no edges.
    for (const FeatureFile& file : options_.node_features) {
      if (!file.type.empty() && !has_names.contains(file.type) &&
          !options_.nodes_by_type.contains(file.type)) {
        return InvalidArgument("no edge list has nodes of the type ", Quote(file.type),
                               "; if they have no edges, pass --nodes ", file.type, "=COUNT");
      }
    }
    if (options_.nodes && has_names.size() > 1)
      return InvalidArgument("with several types of node, write --nodes TYPE=COUNT");
    for (const auto& [type, is_named] : has_names) {
      RF_RETURN_IF_ERROR(CheckBookPolicyName("node~" + type));
      graph_.node_types.push_back({type, NodeSet(job_, is_named)});
    }
    for (size_t i = 0; i < ends.size(); ++i) {
      graph_.edge_types[i].source_type =
          std::distance(has_names.begin(), has_names.find(ends[i][0]));
      graph_.edge_types[i].target_type =
          std::distance(has_names.begin(), has_names.find(ends[i][2]));
    }
    return absl::OkStatus();
  }

  template <typename Type>
  absl::Status OpenFeatures(const std::vector<FeatureFile>& files, const std::vector<Type>& types,
                            std::vector<std::vector<FeatureSource>>& sources) {
    sources.resize(types.size());
    for (const FeatureFile& file : files) {
      RF_ASSIGN_OR_RETURN(const size_t type, FindType(types, file));
      RF_ASSIGN_OR_RETURN(FeatureSource source, FeatureSource::Open(file, job_));
      sources[type].push_back(std::move(source));
    }
    return absl::OkStatus();
  }

  NodeSet& NodesOf(size_t type) { return graph_.node_types[type].nodes; }

  absl::Status ReadEdges() {
    for (size_t i = 0; i < lists_.size(); ++i) {
      EdgeType& type = graph_.edge_types[i];
      RF_ASSIGN_OR_RETURN(RecordFile<Edge> edges,
                          lists_[i].Read(NodesOf(type.source_type), NodesOf(type.target_type)));
      graph_.listed_edges += edges.size();
      type.listed = std::make_shared<RecordFile<Edge>>(std::move(edges));
    }
    job_.BeginStep("finding the nodes");
    // A byte for each edge is little beside the nodes, and reaches past all but very sparse ids.
    const int64_t dense_limit = std::min<int64_t>(
        4 * graph_.listed_edges + 1024, options_.max_memory == 0 ? INT64_MAX : options_.max_memory);
    for (NodeType& type : graph_.node_types)
      type.nodes.ExpectIdsBelow(dense_limit / graph_.node_types.size());
    for (const EdgeType& type : graph_.edge_types) {
      const auto add_ends = [&](int64_t /*first*/, std::span<const Edge> block) {
        for (const Edge& edge : block) {
          RF_RETURN_IF_ERROR(NodesOf(type.source_type).Add(edge.source));
          RF_RETURN_IF_ERROR(NodesOf(type.target_type).Add(edge.target));
        }
        return absl::OkStatus();
      };
      RF_RETURN_IF_ERROR(type.listed->ForEachBlock(add_ends));
    }
    if (!lists_[0].file().type.empty()) return absl::OkStatus();
    return lists_[0].CheckIsOfOneType(*graph_.edge_types[0].listed, NodesOf(0));
  }

  struct IdRange {
    int64_t first;
    int64_t count;
    std::string source;  // Says where the count is from, in an error.
  };

  std::optional<IdRange> DeclaredRange(size_t type) const {
    const auto by_type = options_.nodes_by_type.find(graph_.node_types[type].name);
    const std::optional<int64_t> given =
        by_type != options_.nodes_by_type.end() ? by_type->second : options_.nodes;
    std::optional<IdRange> range;
    for (size_t i = 0; i < lists_.size(); ++i) {
      const std::optional<EdgeList::Matrix>& matrix = lists_[i].matrix();
      const EdgeType& edges = graph_.edge_types[i];
      if (!matrix || (edges.source_type != type && edges.target_type != type)) continue;
      const int64_t count = std::max(edges.source_type == type ? matrix->rows : 0,
                                     edges.target_type == type ? matrix->columns : 0);
      range = {1, std::max(count, range ? range->count : 0), "the size of its matrix"};
    }
    if (!given || (range && range->count == *given)) return range;
    return IdRange{0, *given, "--nodes"};
  }

  absl::Status NumberNodes(size_t type, std::optional<int64_t> ordered_rows, bool has_key) {
    NodeSet& nodes = NodesOf(type);
    if (const std::optional<IdRange> range = DeclaredRange(type)) {
      if (nodes.highest() - range->first >= range->count || nodes.lowest() < range->first) {
        return InvalidArgument(
            "it has the id ", nodes.lowest() < range->first ? 0 : nodes.highest(), ", and ",
            range->source, " is ", range->count, range->first == 1 ? ", counted from 1" : "");
      }
      nodes.NumberRange(range->first, range->count);
      return absl::OkStatus();
    }
    if (nodes.occurring() == 0) return InvalidArgument("it has no edges");
    const bool is_typed = !graph_.has_default_types();
    const bool only_those_that_occur =
        ordered_rows ? (is_typed || has_key) && *ordered_rows == nodes.occurring()
                     : has_key || 2 * nodes.occurring() <= nodes.highest() ||
                           (is_typed && nodes.lowest() > 0);
    if (options_.sparse_ids || only_those_that_occur) return nodes.NumberOccurring();
    nodes.NumberRange(0, std::min(nodes.highest(), INT64_MAX - 1) + 1);
    return absl::OkStatus();
  }

  absl::Status CheckNodeRows(size_t type, const FeatureSource& source) {
    const NodeSet& nodes = NodesOf(type);
    const int64_t rows = source.ordered_rows().value_or(nodes.count());
    if (rows == nodes.count()) return absl::OkStatus();
    const std::string prefix = graph_.has_default_types() ? "" : graph_.node_types[type].name + "=";
    std::string hint = ", from id 0 to its highest; ";
    hint += rows > nodes.count()
                ? Cat("if the last nodes have no edges, pass --nodes ", prefix, rows)
                : "if the rows are for the ids that occur, in rising order, pass --sparse-ids";
    const bool is_from_zero = !DeclaredRange(type) && !options_.sparse_ids && !nodes.is_named();
    return InvalidArgument(source.Describe(), " has ", rows, " rows, and the graph in ",
                           Quote(ListWith(type)), " has ", nodes.count(), " nodes",
                           is_from_zero ? hint : "", ", or name a column of nodes with --key");
  }

  std::string ListWith(size_t node_type) const {
    for (size_t i = 0; i < lists_.size(); ++i) {
      const EdgeType& type = graph_.edge_types[i];
      if (type.source_type == node_type || type.target_type == node_type)
        return lists_[i].file().path;
    }
    return lists_[0].file().path;
  }

  absl::Status ReadNodes(size_t index) {
    NodeType& type = graph_.node_types[index];
    std::vector<int64_t> leading_names;
    std::optional<int64_t> ordered_rows;
    bool has_key = false;
    for (FeatureSource& source : node_sources_[index]) {
      RF_ASSIGN_OR_RETURN(std::vector<int64_t> names, source.MatchNodes(type.nodes));
      if (leading_names.empty()) leading_names = std::move(names);
      has_key |= !source.ordered_rows();
      if (!ordered_rows) ordered_rows = source.ordered_rows();
    }
    if (!type.nodes.is_named()) {
      RF_RETURN_IF_ERROR(Annotate(NumberNodes(index, ordered_rows, has_key), "edge list ",
                                  Quote(ListWith(index))));
    } else if (DeclaredRange(index) || (ordered_rows && !has_key)) {
      return InvalidArgument("the nodes in ", Quote(ListWith(index)),
                             " have names, so they have no ",
                             "count and no order; give a feature file that has a column of them");
    } else {
      type.nodes.NumberNames(leading_names);
    }
    NoteNodes(type);
    type.first = graph_.nodes;
    graph_.nodes += std::min(type.count(), INT64_MAX - graph_.nodes);
    for (const FeatureSource& source : node_sources_[index])
      RF_RETURN_IF_ERROR(CheckNodeRows(index, source));
    RF_RETURN_IF_ERROR(job_.CheckMemory(graph_.nodes, 2));
    for (const FeatureSource& source : node_sources_[index]) {
      RF_ASSIGN_OR_RETURN(std::vector<Feature> features, source.Read(&type.nodes, type.count()));
      RF_RETURN_IF_ERROR(
          AddFeatures(std::move(features), "node~" + type.name, type.count(), type.features));
    }
    return absl::OkStatus();
  }

  void NoteNodes(const NodeType& type) {
    const NodeSet& nodes = type.nodes;
    std::string note =
        Cat(graph_.has_default_types() ? "nodes" : Quote(type.name), ": ", type.count());
    if (nodes.is_named()) {
      note += ", by name";
    } else if (type.count() > 0) {
      const int64_t last = nodes.IdOf(type.count() - 1);
      note +=
          Cat(last - nodes.IdOf(0) < type.count() ? ", with all ids" : ", with the ids that occur,",
              " from ", nodes.IdOf(0), " to ", last);
    }
    const int64_t unused = type.count() - nodes.occurring();
    job_.notes.push_back(note + (unused > 0 ? Cat("; no edge has ", unused, " of them") : ""));
  }

  absl::Status RenumberEnds(EdgeType& type) {
    const NodeType& sources = graph_.node_types[type.source_type];
    const NodeType& targets = graph_.node_types[type.target_type];
    if (graph_.node_types.size() == 1 && sources.nodes.is_plain() && !sources.nodes.is_named())
      return absl::OkStatus();
    const OnProgress on_progress = job_.BeginStep("numbering the nodes");
    return type.listed->ForEachBlock([&](int64_t first, std::span<Edge> block) {
      for (Edge& edge : block) {
        edge = {sources.first + sources.nodes.NumberOf(edge.source),
                targets.first + targets.nodes.NumberOf(edge.target)};
      }
      on_progress(1.0 * first / type.listed->size());
      return type.listed->Overwrite(first, block);
    });
  }

  absl::Status ReadEdgeFeatures(size_t index) {
    EdgeType& type = graph_.edge_types[index];
    const EdgeList& list = lists_[index];
    const std::string policy = "edge~" + type.name;
    const int64_t edges = type.listed->size();
    for (FeatureSource& source : edge_sources_[index]) {
      RF_RETURN_IF_ERROR(
          source.MatchEdges(*type.listed, NodesOf(type.source_type), NodesOf(type.target_type)));
      if (const int64_t rows = source.ordered_rows().value_or(edges); rows != edges) {
        return InvalidArgument(source.Describe(), " has ", rows, " rows, and ",
                               Quote(list.file().path), " has ", edges, " edges");
      }
      RF_ASSIGN_OR_RETURN(std::vector<Feature> features, source.Read(nullptr, edges));
      RF_RETURN_IF_ERROR(AddFeatures(std::move(features), policy, edges, type.features));
    }
    for (const auto& [name, column] : list.columns().features) {
      const bool was_asked_for = list.columns().were_asked_for;
      absl::StatusOr<std::vector<Feature>> features =
          was_asked_for || std::ranges::count(type.features, name, &Feature::name) == 0
              ? TextFeatures{list.text().value(), list.file().path, {{name, {column}}}, edges}
                    .Convert(job_)
              : InvalidArgument("another feature has that name");
      if (!was_asked_for && absl::IsInvalidArgument(features.status())) {
        job_.Note(list.file().path, "skipped ", Quote(name), ": ", features.status().message());
        continue;
      }
      RF_RETURN_IF_ERROR(Annotate(features.status(), "edge list ", Quote(list.file().path)));
      RF_RETURN_IF_ERROR(AddFeatures(*std::move(features), policy, edges, type.features));
    }
    return absl::OkStatus();
  }

  absl::Status AddReverseEdges() {
    std::vector<EdgeType>& types = graph_.edge_types;
    for (size_t i = 0; i < lists_.size(); ++i) {
      const bool is_symmetric = lists_[i].matrix().value_or(EdgeList::Matrix{}).is_symmetric;
      if (is_symmetric)
        job_.Note(lists_[i].file().path, "its matrix is symmetric, so each edge goes both ways");
      if (!options_.undirected && !is_symmetric) continue;
      if (types[i].source_type == types[i].target_type) {
        types[i].direction = EdgeType::Direction::kBothWays;
        continue;
      }
      EdgeType reverse = types[i];
      const std::vector<std::string> words = absl::StrSplit(reverse.name, ':');
      reverse.name = Cat(words[2], ":rev_", words[1], ":", words[0]);
      std::swap(reverse.source_type, reverse.target_type);
      reverse.direction = EdgeType::Direction::kReversed;
      if (std::ranges::count(types, reverse.name, &EdgeType::name) > 0)
        return InvalidArgument("--undirected would add ", Quote(reverse.name),
                               ", which is listed too");
      types.push_back(std::move(reverse));
    }
    std::ranges::sort(types, {}, &EdgeType::name);
    return absl::OkStatus();
  }

  PartitionJob& job_;
  GraphPartitionOptions options_;  // With OGB's folders replaced by their files.
  InputGraph graph_;
  // These are by type.
  std::vector<EdgeList> lists_;
  std::vector<std::vector<FeatureSource>> node_sources_;
  std::vector<std::vector<FeatureSource>> edge_sources_;
};

}  // namespace

absl::StatusOr<InputGraph> InputGraph::Load(PartitionJob& job) { return GraphLoader(job).Load(); }

bool InputGraph::has_default_types() const {
  return node_types.size() == 1 && node_types[0].name == kDefaultNodeType;
}

uint64_t InputGraph::bytes() const {
  uint64_t total = 0;
  for (const NodeType& type : node_types) total += type.nodes.bytes();
  return total;
}

}  // namespace rowfleet
