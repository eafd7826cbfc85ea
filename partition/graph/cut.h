// Choosing each node's part, with the graph in memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "partition/graph/node_weights.h"

namespace rowfleet {

// The part of each node.
using Owners = std::vector<uint16_t>;

// Each edge in both directions, with no loops, and with repeats as weights.
struct Adjacency {
  static absl::StatusOr<Adjacency> Of(const InputGraph& graph);

  std::vector<int32_t> starts = {0};  // [nodes + 1]
  std::vector<int32_t> neighbours;
  std::vector<int32_t> weights;
};

// What METIS takes for each node and each edge: of a graph with no structure, and of a usual one.
inline constexpr uint64_t kMostMetisBytes = 170;
inline constexpr uint64_t kUsualMetisBytes = 100;

// The most nodes, or edges, that 32-bit indices allow.
inline constexpr int64_t kMostForMetis = (int64_t{1} << 30) - 1;

// Part p gets about shares[p] of each constraint, and few edges join different parts.
absl::StatusOr<Owners> CutWithMetis(const Adjacency& graph, const NodeWeights& weights,
                                    std::span<const double> shares, uint64_t seed);

// Part p gets exactly sizes[p] nodes.
Owners CutAtRandom(std::span<const int64_t> sizes, uint64_t seed);

}  // namespace rowfleet
