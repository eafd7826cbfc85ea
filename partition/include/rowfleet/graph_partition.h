// From edge lists and their features to the files that a fleet serves. See docs/partitioning.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

// How to read a text file. What is left out is inferred, and the report says how.
struct TextLayout {
  // Each is a name in the header, or a number from 1. In an edge list they are the source, the
  // target, and any features. "NAME=COLUMN" makes a feature of its own with that name.
  std::vector<std::string> columns = {};
  std::optional<bool> header = {};  // Whether the first line is no data.
  // For node features: the column that says whose row it is, or "none" for rows in order.
  std::string key = {};
};

// A file with a row for each node, or for each edge of a list.
struct FeatureFile {
  std::string path;
  // The feature's name, which also chooses among a file's tensors. Without it a feature is named
  // after its file, and all the tensors of a safetensors or .npz file are taken.
  std::string name = {};
  std::string type = {};  // Of the nodes or edges, if there are several.
  TextLayout layout = {};
};

struct EdgeFile {
  std::string path;       // An edge list, or one of OGB's raw folders.
  std::string type = {};  // As in "user:rates:item". Without it the graph has one type.
  TextLayout layout = {};
};

// kMetis gives way to kStream if the graph is too large for it.
enum class CutMethod { kMetis, kRandom, kStream };

struct GraphPartitionOptions {
  std::string edges;  // An edge list's path. It is short for one of `edge_files` with no type.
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
  // Each edge but a loop is written in both directions, with the same features. Between two types
  // of node, the way back is a type of its own, as in "item:rev_rates:user".
  bool undirected = false;

  // `done` is a fraction of the step, and stays 0 while METIS runs.
  std::function<void(std::string_view step, double done)> on_progress = nullptr;

  std::vector<EdgeFile> edge_files = {};
  std::map<std::string, int64_t> nodes_by_type = {};  // As `nodes`, for several types.
  bool named_nodes = false;  // The ids in text files are names, even if they look like numbers.
  std::optional<double> fill = {};  // For values that a text file lacks, in place of NaN.

  // What to balance beside the nodes: "edges", a node feature that is a mask, or "FEATURE=VALUE".
  std::vector<std::string> balance = {};
  uint64_t max_memory = 0;  // 0 means what the machine has free.
  // The most edges that kStream holds at a time. 0 means as many as the memory allows.
  int64_t held_edges = 0;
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

  std::map<std::string, double> imbalance = {};    // The same, for each thing that was balanced.
  std::map<std::string, int64_t> node_types = {};  // How many nodes each has.
  std::map<std::string, int64_t> edge_types = {};
  CutMethod method = CutMethod::kMetis;  // The one that was used.
  std::vector<std::string> notes = {};   // How the files were read, and what was skipped.
};

std::string_view NameOf(CutMethod method);

// After an error, the folder `options.out` is unchanged.
absl::StatusOr<GraphPartitionReport> PartitionGraph(const GraphPartitionOptions& options);

}  // namespace rowfleet
