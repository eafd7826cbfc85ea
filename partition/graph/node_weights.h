#pragma once

#include <span>
#include <string>
#include <vector>

#include "partition/graph/graph.h"

namespace rowfleet {

// What the parts are balanced by. Each node has a weight for each *constraint*, such as 1 for being
// a training node, and each part should get its share of every constraint's total.
struct NodeWeights {
  static absl::StatusOr<NodeWeights> Of(const InputGraph& graph, const PartitionJob& job);

  size_t constraints() const { return names.size(); }
  std::span<const float> At(int64_t node) const {
    return {&values[node * constraints()], constraints()};
  }

  std::vector<std::string> names;
  std::vector<float> values = {};  // [nodes, constraints]
  std::vector<double> totals = {};
};

}  // namespace rowfleet
