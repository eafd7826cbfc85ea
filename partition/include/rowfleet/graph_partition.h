// From an edge list and its features to the files that a fleet serves. See docs/data.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

// A .npy or safetensors file, with a row for each node or for each edge of the list.
struct FeatureFile {
  std::string path;
  // The feature's name, which also chooses among a file's tensors. Without it a .npy file's feature
  // is named after the file, and all the tensors of a safetensors file are taken.
  std::string name = {};
};

enum class CutMethod { kMetis, kRandom };

struct GraphPartitionOptions {
  std::string edges;  // The edge list's path.
  std::string out;    // A folder that is empty, or does not exist.
  int parts = 0;      // 0 means one for each capacity.
  // Each part's share of the nodes, in any one unit. Empty means equal shares.
  std::vector<double> capacities = {};
  std::vector<FeatureFile> node_features = {};
  std::vector<FeatureFile> edge_features = {};
  std::string name = "graph";
  CutMethod method = CutMethod::kMetis;
  uint64_t seed = 0;

  // The nodes are the ids below this. The default is one more than the highest in the list.
  std::optional<int64_t> nodes = {};
  // If true, the nodes are only the ids that occur in the list, and the features' rows are in
  // ascending order of those ids. This is assumed if there are no node features and most ids do not
  // occur.
  bool sparse_ids = false;
  // Each edge but a loop is written in both directions, with the same features.
  bool undirected = false;

  // `done` is a fraction of the step, and stays 0 while METIS runs.
  std::function<void(std::string_view step, double done)> on_progress = nullptr;
};

struct GraphPartitionReport {
  struct Part {
    int64_t nodes;
    int64_t edges;  // Edges whose target is in this part.
    double share;   // This part's fraction of the total capacity.
  };

  std::string config;  // The path to give to --part-config.
  int64_t nodes = 0;
  bool sparse_ids = false;
  int64_t listed_edges = 0;
  int64_t cut_edges = 0;  // Listed edges whose ends are in different parts.
  std::vector<Part> parts = {};
  // The largest ratio of a part's actual size to its intended share.
  double node_imbalance = 0;
  double edge_imbalance = 0;
};

// After an error, the folder `options.out` is unchanged.
absl::StatusOr<GraphPartitionReport> PartitionGraph(const GraphPartitionOptions& options);

}  // namespace rowfleet
