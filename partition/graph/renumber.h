#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "partition/graph/cut.h"

namespace rowfleet {

// Assigns new ids, part by part. Within a part they keep the order of the old ids, so one pass over
// a feature file fills all parts from front to back.
struct Numbering {
  std::span<const int64_t> OldIn(size_t part) const {
    return std::span(old_ids).subspan(starts[part], starts[part + 1] - starts[part]);
  }

  std::vector<int64_t> starts;   // [parts + 1]
  std::vector<int64_t> old_ids;  // Indexed by new id.
};

// As in DGL, an edge belongs to the part of its target.
struct Renumbering {
  Renumbering(const InputGraph& graph, const Owners& owners, int parts, bool undirected);

  // Returns the bytes needed to build a Renumbering and write it out.
  static uint64_t MemoryFor(int64_t nodes, int64_t edges);

  // Returns the edge whose new id is `edge`, with the new ids of its nodes.
  Edge EdgeAt(const InputGraph& graph, int64_t edge) const;

  Numbering nodes;
  Numbering edges;                    // An edge's old id is its index in the edge list.
  std::vector<bool> reversed;         // By new edge id.
  std::vector<int64_t> new_node_ids;  // Indexed by old id.
};

}  // namespace rowfleet
