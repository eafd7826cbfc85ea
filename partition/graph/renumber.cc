#include "partition/graph/renumber.h"

#include <algorithm>
#include <numeric>

namespace rowfleet {
namespace {

// `for_each` must call its argument with each old id and its part, which returns the new id.
// `for_each` runs twice. The first pass only counts, so the ids that it returns mean nothing.
template <typename ForEach>
Numbering NumberByPart(int parts, ForEach for_each) {
  Numbering numbering{std::vector<int64_t>(parts + 1)};
  for_each([&](int64_t /*old*/, int part) { return numbering.starts[part + 1]++; });
  std::partial_sum(numbering.starts.begin(), numbering.starts.end(), numbering.starts.begin());
  numbering.old_ids.resize(numbering.starts.back());
  std::vector<int64_t> next = numbering.starts;
  for_each([&](int64_t old, int part) {
    numbering.old_ids[next[part]] = old;
    return next[part]++;
  });
  return numbering;
}

}  // namespace

Renumbering::Renumbering(const InputGraph& graph, const Owners& owners, int parts, bool undirected)
    : reversed(graph.edges.size() * (undirected ? 2 : 1)), new_node_ids(graph.nodes) {
  nodes = NumberByPart(parts, [&](auto place) {
    for (int64_t node = 0; node < graph.nodes; ++node)
      new_node_ids[node] = place(node, owners[node]);
  });
  edges = NumberByPart(parts, [&](auto place) {
    for (int64_t edge = 0; edge < std::ssize(graph.edges); ++edge) {
      const auto [source, target] = graph.edges[edge];
      reversed[place(edge, owners[target])] = false;
      if (undirected && source != target) reversed[place(edge, owners[source])] = true;
    }
  });
}

uint64_t Renumbering::MemoryFor(int64_t nodes, int64_t edges) {
  return std::min(nodes, int64_t{1} << 58) * 18 + edges * 17;
}

Edge Renumbering::EdgeAt(const InputGraph& graph, int64_t edge) const {
  auto [source, target] = graph.edges[edges.old_ids[edge]];
  if (reversed[edge]) std::swap(source, target);
  return {new_node_ids[source], new_node_ids[target]};
}

}  // namespace rowfleet
