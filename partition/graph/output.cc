#include "partition/graph/output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "base/text_file.h"
#include "partition/graph/feature_files.h"
#include "partition/part_config.h"
#include "tensor/files/npy.h"

namespace rowfleet {
namespace {

using OrderedJson = nlohmann::ordered_json;

// A .npy file of `row_at`'s results, each an int64_t or an Edge.
template <typename RowAt>
absl::Status WriteIdFile(const std::string& path, int64_t rows, RowAt row_at) {
  using Row = decltype(row_at(0));
  RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  RF_RETURN_IF_ERROR(file.Append(
      NpyHeader(DType::kInt64, std::is_same_v<Row, Edge> ? Shape{rows, 2} : Shape{rows})));
  std::vector<Row> block;
  for (int64_t row = 0; row < rows; block.clear()) {
    while (row < rows && block.size() < 65536) block.push_back(row_at(row++));
    RF_RETURN_IF_ERROR(file.Append(std::as_bytes(std::span(block))));
  }
  return file.Sync();
}

OrderedJson RangesOf(const Numbering& numbering) {
  OrderedJson ranges;
  for (size_t part = 1; part < numbering.starts.size(); ++part) {
    ranges.push_back({numbering.starts[part - 1], numbering.starts[part]});
  }
  return ranges;
}

std::string DescribeParts(const GraphPartitionOptions& options, const InputGraph& graph,
                          const Renumbering& renumbering) {
  const size_t parts = renumbering.nodes.starts.size() - 1;
  OrderedJson config = {{"graph_name", options.name},
                        {"num_nodes", graph.nodes},
                        {"num_edges", renumbering.edges.old_ids.size()},
                        {"part_method", options.method == CutMethod::kMetis ? "metis" : "random"},
                        {"num_parts", parts},
                        {"halo_hops", 0}};
  config["node_map"][kDefaultNodeType] = RangesOf(renumbering.nodes);
  config["edge_map"][kDefaultEdgeType] = RangesOf(renumbering.edges);
  config["ntypes"][kDefaultNodeType] = 0;
  config["etypes"][kDefaultEdgeType] = 0;
  OrderedJson bools = OrderedJson::array();
  for (const auto& [type, features] : {std::pair(kDefaultNodeType, &graph.node_features),
                                       std::pair(kDefaultEdgeType, &graph.edge_features)}) {
    for (const auto& [name, tensor] : *features) {
      if (tensor.dtype == DType::kBool) bools.push_back(Cat(type, "/", name));
    }
  }
  config["rowfleet"] = {
      {"format", kPartitionFormat}, {"edges", "edges.npy"}, {"bool_features", bools}};
  for (size_t part = 0; part < parts; ++part) {
    config[Cat("part-", part)] = {{"node_feats", Cat("part", part, "/node_feat.dgl")},
                                  {"edge_feats", Cat("part", part, "/edge_feat.dgl")}};
  }
  return config.dump(2) + "\n";
}

}  // namespace

OnProgress BeginStep(const GraphPartitionOptions& options, std::string_view step) {
  OnProgress tell = [&options, step](double done) {
    if (options.on_progress) options.on_progress(step, done);
  };
  tell(0);
  return tell;
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!draft_.empty()) std::filesystem::remove_all(draft_, ignored);
  if (made_folder_) rmdir(options_.out.c_str());  // rmdir() removes only an empty folder.
}

absl::Status OutputFolder::Claim() {
  const std::filesystem::path path = options_.out;
  const auto failure = [&](const std::error_code& error) {
    return InvalidArgument("cannot use the folder ", Quote(options_.out), ": ", error.message());
  };
  std::error_code error;
  made_folder_ = std::filesystem::create_directories(path, error);
  if (error) return failure(error);
  lock_ = UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return AlreadyExists("another run is writing to ", Quote(options_.out));
  }
  draft_ = path / ".rowfleet-unfinished";
  std::filesystem::remove_all(draft_, error);  // A run that was killed may have left it.
  if (!error && !std::filesystem::is_empty(path, error) && !error) {
    return AlreadyExists("the folder ", Quote(options_.out),
                         " is not empty; remove it, or name another");
  }
  if (!error) std::filesystem::create_directory(draft_, error);
  return error ? failure(error) : absl::OkStatus();
}

std::string OutputFolder::NewPath(const std::string& name) {
  return Cat(draft_, "/", names_.emplace_back(name));
}

absl::Status OutputFolder::WriteIds(const InputGraph& graph, const Renumbering& renumbering) {
  const std::vector<int64_t>& sparse = graph.sparse_ids;
  const std::vector<int64_t>& new_ids = renumbering.new_node_ids;
  const std::vector<int64_t>& old_edges = renumbering.edges.old_ids;
  RF_RETURN_IF_ERROR(WriteIdFile(NewPath("edges.npy"), std::ssize(old_edges),
                                 [&](int64_t edge) { return renumbering.EdgeAt(graph, edge); }));
  RF_RETURN_IF_ERROR(WriteIdFile(NewPath("original_edge_id.npy"), std::ssize(old_edges),
                                 [&](int64_t edge) { return old_edges[edge]; }));
  std::vector<int64_t> new_edges(graph.edges.size());
  for (int64_t edge = 0; edge < std::ssize(old_edges); ++edge) {
    if (!renumbering.reversed[edge]) new_edges[old_edges[edge]] = edge;
  }
  RF_RETURN_IF_ERROR(WriteIdFile(NewPath("new_edge_id.npy"), std::ssize(new_edges),
                                 [&](int64_t edge) { return new_edges[edge]; }));
  RF_RETURN_IF_ERROR(WriteIdFile(NewPath("original_node_id.npy"), graph.nodes, [&](int64_t node) {
    const int64_t old = renumbering.nodes.old_ids[node];
    return sparse.empty() ? old : sparse[old];
  }));
  if (sparse.empty()) {
    return WriteIdFile(NewPath("new_node_id.npy"), graph.nodes,
                       [&](int64_t node) { return new_ids[node]; });
  }
  return WriteIdFile(NewPath("node_id_pairs.npy"), graph.nodes, [&](int64_t node) {
    return Edge{sparse[node], new_ids[node]};
  });
}

absl::Status OutputFolder::WriteParts(const InputGraph& graph, const Renumbering& renumbering) {
  std::vector<std::string> node_files;
  std::vector<std::string> edge_files;
  for (size_t part = 0; part + 1 < renumbering.nodes.starts.size(); ++part) {
    const std::string folder = NewPath(Cat("part", part));
    if (mkdir(folder.c_str(), 0777) != 0) return ErrnoError("cannot make ", Quote(folder));
    node_files.push_back(folder + "/node_feat.dgl");
    edge_files.push_back(folder + "/edge_feat.dgl");
  }
  RF_RETURN_IF_ERROR(WriteFeatureFiles(graph.node_features, kDefaultNodeType, renumbering.nodes,
                                       node_files,
                                       BeginStep(options_, "writing the node features")));
  RF_RETURN_IF_ERROR(WriteFeatureFiles(graph.edge_features, kDefaultEdgeType, renumbering.edges,
                                       edge_files,
                                       BeginStep(options_, "writing the edge features")));
  for (const std::string& file : node_files) RF_RETURN_IF_ERROR(SyncFolder(PathBeside(file, ".")));
  return absl::OkStatus();
}

absl::StatusOr<std::string> OutputFolder::Write(const InputGraph& graph,
                                                const Renumbering& renumbering) {
  BeginStep(options_, "writing the edges and the ids");
  RF_RETURN_IF_ERROR(WriteIds(graph, renumbering));
  RF_RETURN_IF_ERROR(WriteParts(graph, renumbering));
  RF_RETURN_IF_ERROR(
      WriteFile(NewPath(options_.name + ".json"), DescribeParts(options_, graph, renumbering)));
  std::string path;
  for (const std::string& name : names_) {
    path = PathBeside(draft_, name);
    if (rename(Cat(draft_, "/", name).c_str(), path.c_str()) != 0)
      return ErrnoError("cannot write ", Quote(path));
  }
  RF_RETURN_IF_ERROR(SyncFolder(options_.out));
  return path;
}

}  // namespace rowfleet
