// Choosing each node's part.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "partition/graph/graph.h"

namespace rowfleet {

// The part of each node.
using Owners = std::vector<uint16_t>;

// Fails if the graph is too large for METIS's index type.
absl::Status CheckMetisCanTake(int64_t nodes, int64_t edges);

// Part p gets about sizes[p] nodes, and few edges join different parts. The sizes sum to the nodes.
absl::StatusOr<Owners> CutWithMetis(const InputGraph& graph, std::span<const int64_t> sizes,
                                    uint64_t seed);

// Part p gets exactly sizes[p] nodes.
Owners CutAtRandom(std::span<const int64_t> sizes, uint64_t seed);

}  // namespace rowfleet
