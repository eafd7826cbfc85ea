// An undirected graph, split into edges to learn from and edges to be tested on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "partition/graph/edge_list.h"

namespace demo {

using rowfleet::Edge;

struct Graph {
  int64_t nodes = 0;
  std::vector<Edge> training;
  std::vector<Edge> held_out;   // A tenth of the edges.
  std::vector<Edge> non_edges;  // As many pairs of nodes with no edge between them.
};

// Both give the same graph in every trainer.
absl::StatusOr<Graph> LoadGraph(const std::string& edge_list_path);
absl::StatusOr<Graph> GenerateCommunities();

}  // namespace demo
