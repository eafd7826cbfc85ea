// An undirected graph, split into edges to learn from and edges to be tested on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "partition/graph/input/edge_list.h"

namespace demo {

using rowfleet::Edge;

struct Graph {
  int64_t nodes = 0;
  std::vector<Edge> training;
  std::vector<Edge> held_out;   // A tenth of the edges.
  std::vector<Edge> non_edges;  // Unconnected pairs of nodes, as many as `held_out`.
};

// Both functions are deterministic, so every trainer gets the same graph.
absl::StatusOr<Graph> LoadGraph(const std::string& edge_list_path);
absl::StatusOr<Graph> GenerateCommunities();

}  // namespace demo
