#include "client/graph/subgraph_builder.h"

#include <numeric>

#include "base/system_memory.h"

namespace rowfleet {
namespace {

void ReserveColumn(std::vector<int64_t>& column, size_t size) {
  if (size <= column.capacity()) return;
  column.reserve(std::max(size, 2 * column.size()));
  AdviseHugePages(column.data(), column.capacity() * sizeof(int64_t));
}

}  // namespace

SubgraphBuilder::SubgraphBuilder(const GraphSchema& schema, bool outgoing, bool disjoint,
                                 BufferPool& buffers, Subgraph& out)
    : schema_(schema),
      outgoing_(outgoing),
      disjoint_(disjoint),
      out_(out),
      excluded_(schema.edge_types.size()) {
  while (positions_.size() < schema.node_types.size()) positions_.emplace_back(buffers).Reserve(0);
  out_.nodes.resize(schema.node_types.size());
  out_.edges.resize(schema.edge_types.size());
}

int64_t SubgraphBuilder::AppendSeed(size_t type, int64_t id) {
  Subgraph::Nodes& nodes = out_.nodes[type];
  const int64_t subgraph = disjoint_ ? seeds_++ : 0;
  positions_[type].Reserve(nodes.ids.size() + 1);
  positions_[type].FindOrAdd(subgraph * schema_.node_types[type].rows() + id,
                             std::ssize(nodes.ids));
  nodes.ids.push_back(id);
  if (disjoint_) nodes.subgraphs.push_back(subgraph);
  return std::ssize(nodes.ids) - 1;
}

int64_t SubgraphBuilder::FindOrAppendSeed(size_t type, int64_t id) {
  PositionMap& positions = positions_[type];
  return disjoint_ || !positions.Contains(id) ? AppendSeed(type, id) : positions.FindOrAdd(id, 0);
}

void SubgraphBuilder::AddEdges(size_t type, int64_t first,
                               std::span<const std::span<const int64_t>> answers,
                               Neighbors neighbors) {
  const GraphSchema::Relation& relation = schema_.edge_types[type];
  const Subgraph::Nodes& expanded = out_.nodes[relation.Expanded(outgoing_)];
  Subgraph::Nodes& found = out_.nodes[relation.Neighbor(outgoing_)];
  PositionMap& positions = positions_[relation.Neighbor(outgoing_)];
  const int64_t limit = schema_.node_types[relation.Neighbor(outgoing_)].rows();
  Subgraph::Edges& edges = out_.edges[type];
  std::vector<int64_t>& near = outgoing_ ? edges.sources : edges.targets;
  std::vector<int64_t>& far = outgoing_ ? edges.targets : edges.sources;
  const Exclusions& excluded = excluded_[type];
  const bool has_exclusions = !excluded.ids.empty() || !excluded.ends.empty();

  const size_t before = far.size();
  size_t most = before;
  for (const std::span<const int64_t> answer : answers) most += answer.size() / 2;
  for (std::vector<int64_t>* column : {&near, &far, &edges.ids}) ReserveColumn(*column, most);
  for (int64_t node = first; const std::span<const int64_t> answer : answers) {
    const int64_t base = disjoint_ ? expanded.subgraphs[node] * limit : 0;
    for (size_t i = 0; i < answer.size(); i += 2) {
      if (has_exclusions) {
        const int64_t own = expanded.ids[node];
        if (excluded.ids.contains(answer[i + 1]) ||
            excluded.ends.contains(outgoing_ ? std::pair(own, answer[i])
                                             : std::pair(answer[i], own)))
          continue;
      }
      if (neighbors == Neighbors::kOnlyKnown && !positions.Contains(base + answer[i])) continue;
      near.push_back(node);
      far.push_back(base + answer[i]);
      edges.ids.push_back(answer[i + 1]);
    }
    ++node;
  }
  const size_t most_nodes =
      found.ids.size() + std::min<size_t>(far.size() - before, disjoint_ ? most : limit);
  positions.Reserve(most_nodes);
  ReserveColumn(found.ids, most_nodes);
  // Keys become positions in a pass of their own, so that the lookups can miss the cache together.
  constexpr size_t kLookAhead = 32;
  for (size_t i = before; i < far.size(); ++i) {
    if (i + kLookAhead < far.size()) positions.Prefetch(far[i + kLookAhead]);
    const int64_t key = std::exchange(far[i], positions.FindOrAdd(far[i], std::ssize(found.ids)));
    if (far[i] < std::ssize(found.ids)) continue;
    found.ids.push_back(disjoint_ ? key % limit : key);
    if (disjoint_) found.subgraphs.push_back(key / limit);
  }
}

void SubgraphBuilder::EndHopOfNodes() {
  for (Subgraph::Nodes& nodes : out_.nodes) {
    nodes.per_hop.push_back(std::ssize(nodes.ids) -
                            std::reduce(nodes.per_hop.begin(), nodes.per_hop.end()));
  }
}

}  // namespace rowfleet
