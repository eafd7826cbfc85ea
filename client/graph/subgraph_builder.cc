#include "client/graph/subgraph_builder.h"

#include <numeric>

namespace rowfleet {

SubgraphBuilder::SubgraphBuilder(const GraphSchema& schema, bool outgoing, bool disjoint,
                                 Subgraph& out)
    : schema_(schema),
      outgoing_(outgoing),
      disjoint_(disjoint),
      out_(out),
      positions_(schema.node_types.size()),
      excluded_(schema.edge_types.size()) {
  out_.nodes.resize(schema.node_types.size());
  out_.edges.resize(schema.edge_types.size());
}

int64_t SubgraphBuilder::AppendSeed(size_t type, int64_t id) {
  Subgraph::Nodes& nodes = out_.nodes[type];
  const int64_t subgraph = disjoint_ ? seeds_++ : 0;
  positions_[type].try_emplace(subgraph * schema_.node_types[type].rows() + id,
                               std::ssize(nodes.ids));
  nodes.ids.push_back(id);
  if (disjoint_) nodes.subgraphs.push_back(subgraph);
  return std::ssize(nodes.ids) - 1;
}

int64_t SubgraphBuilder::FindOrAppendSeed(size_t type, int64_t id) {
  const auto found = positions_[type].find(id);
  return disjoint_ || found == positions_[type].end() ? AppendSeed(type, id) : found->second;
}

void SubgraphBuilder::AddEdges(size_t type, int64_t first,
                               std::span<const std::span<const int64_t>> answers,
                               Neighbors neighbors) {
  const GraphSchema::Relation& relation = schema_.edge_types[type];
  const Subgraph::Nodes& expanded = out_.nodes[relation.Expanded(outgoing_)];
  Subgraph::Nodes& found = out_.nodes[relation.Neighbor(outgoing_)];
  absl::flat_hash_map<int64_t, int64_t>& positions = positions_[relation.Neighbor(outgoing_)];
  const int64_t limit = schema_.node_types[relation.Neighbor(outgoing_)].rows();
  Subgraph::Edges& edges = out_.edges[type];
  std::vector<int64_t>& near = outgoing_ ? edges.sources : edges.targets;
  std::vector<int64_t>& far = outgoing_ ? edges.targets : edges.sources;
  const Exclusions& excluded = excluded_[type];
  const bool has_exclusions = !excluded.ids.empty() || !excluded.ends.empty();

  const size_t before = far.size();
  size_t most = before;
  for (const std::span<const int64_t> answer : answers) most += answer.size() / 2;
  for (std::vector<int64_t>* column : {&near, &far, &edges.ids}) column->resize(most);
  size_t count = before;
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
      if (neighbors == Neighbors::kOnlyKnown && !positions.contains(base + answer[i])) continue;
      near[count] = node;
      far[count] = base + answer[i];
      edges.ids[count++] = answer[i + 1];
    }
    ++node;
  }
  for (std::vector<int64_t>* column : {&near, &far, &edges.ids}) column->resize(count);

  // Keys become positions in a pass of their own, so that the lookups can miss the cache together.
  constexpr size_t kLookAhead = 16;
  for (size_t i = before; i < count; ++i) {
    if (i + kLookAhead < count) positions.prefetch(far[i + kLookAhead]);
    const auto [entry, is_new] = positions.try_emplace(far[i], std::ssize(found.ids));
    if (is_new) found.ids.push_back(disjoint_ ? far[i] % limit : far[i]);
    if (is_new && disjoint_) found.subgraphs.push_back(far[i] / limit);
    far[i] = entry->second;
  }
}

void SubgraphBuilder::EndHopOfNodes() {
  for (Subgraph::Nodes& nodes : out_.nodes) {
    nodes.per_hop.push_back(std::ssize(nodes.ids) -
                            std::reduce(nodes.per_hop.begin(), nodes.per_hop.end()));
  }
}

}  // namespace rowfleet
