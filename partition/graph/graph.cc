#include "partition/graph/graph.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "base/system_memory.h"
#include "rowfleet/table_spec.h"

namespace rowfleet {
namespace {

std::string StemOf(const std::string& path) {
  const std::string file = path.substr(path.rfind('/') + 1);
  return file.substr(0, file.rfind('.'));
}

// Fails unless a fleet could serve the feature as a table.
absl::Status CheckFeature(const Feature& feature, std::string_view policy) {
  RF_RETURN_IF_ERROR(CheckName("feature name", feature.name));
  if (feature.name.find_first_of("~/") != std::string::npos) {
    return InvalidArgument("the feature name ", Quote(feature.name), " has a '~' or a '/'");
  }
  return CheckTableSpec(
      {Cat(policy, "~", feature.name), feature.tensor.dtype, feature.tensor.shape});
}

absl::StatusOr<std::vector<Feature>> FindFeatures(const std::vector<FeatureFile>& files,
                                                  std::string_view policy) {
  std::vector<Feature> features;
  for (const FeatureFile& file : files) {
    RF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> tensors, FindTensors(file.path, file.name));
    for (const StoredTensor& tensor : tensors) {
      Feature feature{file.name.empty() ? tensor.name : file.name, tensor};
      if (feature.name.empty()) feature.name = StemOf(file.path);
      RF_RETURN_IF_ERROR(Annotate(CheckFeature(feature, policy), tensor.Describe()));
      const auto twin = std::ranges::find(features, feature.name, &Feature::name);
      if (twin != features.end()) {
        return InvalidArgument(twin->tensor.Describe(), " and ", tensor.Describe(),
                               " would both be called ", Quote(feature.name));
      }
      features.push_back(std::move(feature));
    }
  }
  return features;
}

bool MostIdsOccur(const std::vector<Edge>& edges, int64_t highest) {
  if (highest / 4 > std::ssize(edges)) return false;
  std::vector<bool> occurs(highest + 1);
  for (const Edge& edge : edges) occurs[edge.source] = occurs[edge.target] = true;
  return 2 * std::count(occurs.begin(), occurs.end(), true) > highest;
}

absl::Status NumberSparseIds(InputGraph& graph) {
  absl::flat_hash_map<int64_t, int64_t> nodes;
  size_t checked = 0;
  for (const Edge& edge : graph.edges) {
    nodes.insert({{edge.source, 0}, {edge.target, 0}});
    if (std::exchange(checked, nodes.capacity()) < nodes.capacity()) {
      RF_RETURN_IF_ERROR(CheckSpareMemory(48 * checked));  // Room for the map's next rehash.
    }
  }
  for (const auto& node : nodes) graph.sparse_ids.push_back(node.first);
  std::sort(graph.sparse_ids.begin(), graph.sparse_ids.end());
  for (const int64_t id : graph.sparse_ids) nodes[id] = graph.nodes++;
  for (Edge& edge : graph.edges) edge = {nodes[edge.source], nodes[edge.target]};
  return absl::OkStatus();
}

absl::Status FindNodes(const GraphPartitionOptions& options, InputGraph& graph) {
  int64_t highest = -1;
  for (const Edge& edge : graph.edges) highest = std::max({highest, edge.source, edge.target});
  if (options.nodes) {
    graph.nodes = *options.nodes;
    const auto outside = std::ranges::find_if(graph.edges, [&](const Edge& edge) {
      return std::max(edge.source, edge.target) >= graph.nodes;
    });
    if (outside == graph.edges.end()) return absl::OkStatus();
    return InvalidArgument("edge ", outside - graph.edges.begin(), " is from ", outside->source,
                           " to ", outside->target, ", and --nodes is ", graph.nodes);
  }
  if (graph.edges.empty()) return InvalidArgument("it has no edges");
  if (options.sparse_ids || (graph.node_features.empty() && !MostIdsOccur(graph.edges, highest))) {
    return NumberSparseIds(graph);
  }
  graph.nodes = std::min(highest, INT64_MAX - 1) + 1;
  return absl::OkStatus();
}

absl::Status CheckFeatureRows(const GraphPartitionOptions& options, const InputGraph& graph) {
  for (const auto& [name, tensor] : graph.node_features) {
    const int64_t rows = tensor.shape[0];
    if (rows == graph.nodes) continue;
    std::string hint = ", from id 0 to its highest; ";
    hint += rows > graph.nodes
                ? Cat("if the last nodes have no edges, pass --nodes ", rows)
                : "if the rows are for the ids that occur, in rising order, pass --sparse-ids";
    return InvalidArgument(tensor.Describe(), " has ", rows, " rows, and the graph in ",
                           Quote(options.edges), " has ", graph.nodes, " nodes",
                           options.nodes || options.sparse_ids ? "" : hint);
  }
  for (const auto& [name, tensor] : graph.edge_features) {
    if (tensor.shape[0] == std::ssize(graph.edges)) continue;
    return InvalidArgument(tensor.Describe(), " has ", tensor.shape[0], " rows, and ",
                           Quote(options.edges), " has ", graph.edges.size(), " edges");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InputGraph> InputGraph::Load(const GraphPartitionOptions& options,
                                            const EdgeListHooks& hooks) {
  InputGraph graph;
  RF_ASSIGN_OR_RETURN(graph.node_features, FindFeatures(options.node_features, "node~_N"));
  RF_ASSIGN_OR_RETURN(graph.edge_features, FindFeatures(options.edge_features, "edge~_N:_E:_N"));
  RF_ASSIGN_OR_RETURN(graph.edges, ReadEdgeList(options.edges, hooks));
  RF_RETURN_IF_ERROR(Annotate(FindNodes(options, graph), "edge list ", Quote(options.edges)));
  RF_RETURN_IF_ERROR(CheckFeatureRows(options, graph));
  return graph;
}

}  // namespace rowfleet
