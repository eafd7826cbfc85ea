#pragma once

#include <vector>

#include "partition/graph/edge_list.h"
#include "rowfleet/graph_partition.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

struct Feature {
  std::string name;
  StoredTensor tensor;
};

// The user's edge list and feature files, checked against each other. Nodes are 0 to nodes - 1.
struct InputGraph {
  static absl::StatusOr<InputGraph> Load(const GraphPartitionOptions& options,
                                         const EdgeListHooks& hooks);

  int64_t nodes = 0;
  std::vector<Edge> edges;
  // The user's id of each node, ascending. Empty if the user's ids are 0 to nodes - 1 too.
  std::vector<int64_t> sparse_ids;
  std::vector<Feature> node_features;
  std::vector<Feature> edge_features;
};

}  // namespace rowfleet
