#include "partition/graph/output/write_parts.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "base/checksum.h"
#include "base/text_file.h"
#include "partition/graph/output/dgl_graph.h"
#include "partition/graph/output/feature_files.h"
#include "partition/graph/output/id_files.h"
#include "partition/part_config.h"

namespace rowfleet {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Where a type's ids are, from the JSON. The only types of a graph that names none need no folder.
std::string FolderOf(const InputGraph& graph, std::string_view side, const std::string& type) {
  if (graph.has_default_types()) return "";
  return Cat(side, "/", type.starts_with('.') ? "%" : "",
             absl::StrReplaceAll(type, {{"%", "%25"}, {"/", "%2F"}}), "/");
}

absl::StatusOr<std::string> MakeFolder(std::string path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return InvalidArgument("cannot make ", Quote(path), ": ", error.message());
  return path;
}

template <typename Type>
void DescribeTypes(const InputGraph& graph, const std::string& side, const std::vector<Type>& types,
                   const IdRanges& ranges, size_t parts, OrderedJson& config) {
  for (size_t index = 0; index < types.size(); ++index) {
    const std::string& name = types[index].name;
    for (size_t part = 0; part < parts; ++part) {
      const int64_t start = ranges.HomogeneousStart(index, part);
      config[side + "_map"][name].push_back({start, start + ranges.Count(index, part)});
    }
    config[Cat(side.substr(0, 1), "types")][name] = index;
    if (!graph.has_default_types())
      config["rowfleet"]["folders"][Cat(side, "~", name)] = FolderOf(graph, side + "s", name);
    for (const Feature& feature : types[index].features) {
      if (feature.tensor.dtype == DType::kBool)
        config["rowfleet"]["bool_features"].push_back(Cat(name, "/", feature.name));
    }
  }
}

std::string DescribeParts(const InputGraph& graph, const Renumbering& ids, CutMethod method,
                          const std::string& name) {
  OrderedJson config = {{"graph_name", name},
                        {"num_nodes", graph.nodes},
                        {"num_edges", ids.edges.total()},
                        {"part_method", NameOf(method)},
                        {"num_parts", ids.parts},
                        {"halo_hops", 1}};
  StreamChecksum numbering;
  numbering.Add(std::as_bytes(std::span(ids.owners)));
  for (const NodeType& type : graph.node_types) {
    for (const std::string& node : type.nodes.names())
      numbering.Add(std::as_bytes(std::span(node)));
  }
  config["rowfleet"] = {{"format", graph.has_default_types() ? 1 : kPartitionFormat},
                        {"numbering", numbering.Hex()},
                        {"bool_features", OrderedJson::array()}};
  if (graph.has_default_types()) config["rowfleet"]["edges"] = "edges.npy";
  for (const NodeType& type : graph.node_types) {
    if (type.nodes.is_named()) config["rowfleet"]["named"].push_back("node~" + type.name);
  }
  DescribeTypes(graph, "node", graph.node_types, ids.nodes, ids.parts, config);
  DescribeTypes(graph, "edge", graph.edge_types, ids.edges, ids.parts, config);
  for (size_t part = 0; part < ids.parts; ++part) {
    config[Cat("part-", part)] = {{"node_feats", Cat("part", part, "/node_feat.dgl")},
                                  {"edge_feats", Cat("part", part, "/edge_feat.dgl")},
                                  {"part_graph", Cat("part", part, "/graph.dgl")}};
  }
  return config.dump(2) + "\n";
}

// Returns where each type's edges begin.
absl::StatusOr<std::vector<ScatterWriter::Place>> WriteAllIds(const InputGraph& graph,
                                                              const Renumbering& renumbering,
                                                              const std::string& folder,
                                                              const OnProgress& on_progress) {
  std::vector<int64_t> new_ids(graph.nodes);
  for (size_t type = 0; type < graph.node_types.size(); ++type) {
    RF_ASSIGN_OR_RETURN(const std::string own,
                        MakeFolder(folder + FolderOf(graph, "nodes", graph.node_types[type].name)));
    RF_RETURN_IF_ERROR(WriteNodeIds(graph, renumbering, type, own, new_ids));
  }
  std::vector<ScatterWriter::Place> edges;
  for (size_t type = 0; type < graph.edge_types.size(); ++type) {
    RF_ASSIGN_OR_RETURN(const std::string own,
                        MakeFolder(folder + FolderOf(graph, "edges", graph.edge_types[type].name)));
    RF_ASSIGN_OR_RETURN(edges.emplace_back(),
                        WriteEdgeIds(graph, renumbering, type, new_ids, own, on_progress));
  }
  return edges;
}

}  // namespace

absl::Status WritePartitionedGraph(const InputGraph& graph, const Renumbering& renumbering,
                                   CutMethod method, const std::string& folder, PartitionJob& job) {
  const auto in_each_part = [&](std::string_view name) {
    std::vector<std::string> paths(renumbering.parts);
    for (size_t part = 0; part < paths.size(); ++part)
      paths[part] = Cat(folder, "part", part, "/", name);
    return paths;
  };
  for (const std::string& path : in_each_part("")) RF_RETURN_IF_ERROR(MakeFolder(path).status());
  RF_ASSIGN_OR_RETURN(
      const std::vector<ScatterWriter::Place> edges,
      WriteAllIds(graph, renumbering, folder, job.BeginStep("writing the edges and the ids")));
  RF_RETURN_IF_ERROR(WriteDglGraphs(graph, renumbering, edges, in_each_part("graph.dgl"), job));
  RF_RETURN_IF_ERROR(WriteNodeFeatures(graph, renumbering, in_each_part("node_feat.dgl"),
                                       job.BeginStep("writing the node features")));
  RF_RETURN_IF_ERROR(WriteEdgeFeatures(graph, renumbering, in_each_part("edge_feat.dgl"),
                                       job.BeginStep("writing the edge features")));
  return WriteFile(folder + job.options.name + ".json",
                   DescribeParts(graph, renumbering, method, job.options.name));
}

}  // namespace rowfleet
