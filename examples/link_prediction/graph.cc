#include "examples/link_prediction/graph.h"

#include <algorithm>
#include <random>

#include "base/status.h"

namespace demo {
namespace {

Edge Undirected(int64_t a, int64_t b) { return {std::min(a, b), std::max(a, b)}; }

template <typename T>
void SortUnique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

// Numbers the nodes from 0 without gaps, and says how many there are.
int64_t Renumber(std::vector<Edge>& edges) {
  std::vector<int64_t> ids;
  for (const Edge& edge : edges) ids.insert(ids.end(), {edge.source, edge.target});
  SortUnique(ids);
  const auto rank = [&](int64_t id) { return std::ranges::lower_bound(ids, id) - ids.begin(); };
  for (Edge& edge : edges) edge = Undirected(rank(edge.source), rank(edge.target));
  return std::ssize(ids);
}

absl::StatusOr<Graph> Split(std::vector<Edge> edges) {
  // Drop self-loops and duplicates, so that no held-out edge is also trained on in reverse.
  std::erase_if(edges, [](const Edge& edge) { return edge.source == edge.target; });
  Graph graph{.nodes = Renumber(edges)};
  SortUnique(edges);
  const int64_t tenth = std::ssize(edges) / 10;
  if (tenth == 0 || graph.nodes * (graph.nodes - 1) / 2 < std::ssize(edges) + tenth) {
    return rowfleet::InvalidArgument("the graph has ", edges.size(), " distinct edges among ",
                                     graph.nodes, " nodes; scoring needs at least 10, and some",
                                     " pairs of nodes with none");
  }
  std::mt19937_64 random(1);
  std::uniform_int_distribution<int64_t> node(0, graph.nodes - 1);
  while (std::ssize(graph.non_edges) < tenth) {
    const Edge pair = Undirected(node(random), node(random));
    if (pair.source != pair.target && !std::binary_search(edges.begin(), edges.end(), pair)) {
      graph.non_edges.push_back(pair);
    }
  }
  std::shuffle(edges.begin(), edges.end(), random);
  graph.held_out.assign(edges.begin(), edges.begin() + tenth);
  graph.training.assign(edges.begin() + tenth, edges.end());
  return graph;
}

}  // namespace

absl::StatusOr<Graph> LoadGraph(const std::string& edge_list_path) {
  RF_ASSIGN_OR_RETURN(std::vector<Edge> edges, rowfleet::ReadEdgeList(edge_list_path));
  return rowfleet::Annotate(Split(std::move(edges)), "edge list ", rowfleet::Quote(edge_list_path));
}

absl::StatusOr<Graph> GenerateCommunities() {
  constexpr int64_t kCommunities = 40;
  constexpr int64_t kMembers = 50;
  constexpr int kEdgesPerNode = 8;
  std::mt19937_64 random(2);
  std::bernoulli_distribution stays_inside(0.9);
  std::uniform_int_distribution<int64_t> member(0, kMembers - 1);
  std::uniform_int_distribution<int64_t> anyone(0, kCommunities * kMembers - 1);
  std::vector<Edge> edges;
  for (int64_t node = 0; node < kCommunities * kMembers; ++node) {
    const int64_t first_member = node / kMembers * kMembers;
    for (int i = 0; i < kEdgesPerNode; ++i) {
      edges.push_back(
          {node, stays_inside(random) ? first_member + member(random) : anyone(random)});
    }
  }
  return Split(std::move(edges));
}

}  // namespace demo
