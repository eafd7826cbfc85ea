// A SubgraphBuilder gives sampled nodes their positions, in the order in which they are found, and
// collects the edges between them. It does no I/O, and its memory is that of the sample, whatever
// the size of the graph. Used by one thread.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "client/graph/position_map.h"
#include "rowfleet/graph.h"
#include "sampling/graph_schema.h"

namespace rowfleet {

class SubgraphBuilder {
 public:
  enum class Neighbors { kAll, kOnlyKnown };

  // `schema`, `buffers` and `out` must outlive this object.
  SubgraphBuilder(const GraphSchema& schema, bool outgoing, bool disjoint, BufferPool& buffers,
                  Subgraph& out);

  // Each returns the seed's position. The first always adds one, and the second only if the node is
  // new, or if each seed has a subgraph of its own.
  int64_t AppendSeed(size_t type, int64_t id);
  int64_t FindOrAppendSeed(size_t type, int64_t id);

  void ExcludeEdge(size_t type, int64_t id) { excluded_[type].ids.insert(id); }
  void ExcludeEnds(size_t type, int64_t source, int64_t target) {
    excluded_[type].ends.emplace(source, target);
  }

  // Adds the answers to a query of SAMPLE, for the nodes from the position `first` on.
  void AddEdges(size_t type, int64_t first, std::span<const std::span<const int64_t>> answers,
                Neighbors neighbors);

  // Records the nodes that have come since the last call as those of one hop.
  void EndHopOfNodes();

 private:
  struct Exclusions {
    absl::flat_hash_set<int64_t> ids;
    absl::flat_hash_set<std::pair<int64_t, int64_t>> ends;
  };

  const GraphSchema& schema_;
  const bool outgoing_;
  const bool disjoint_;
  Subgraph& out_;
  int64_t seeds_ = 0;
  // By node type and key. A node's key is its subgraph times the type's number of nodes, plus its
  // id.
  std::vector<PositionMap> positions_;
  std::vector<Exclusions> excluded_;  // By edge type.
};

}  // namespace rowfleet
