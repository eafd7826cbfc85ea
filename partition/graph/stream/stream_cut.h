// Cuts a graph whose edges do not fit in memory.
//
// It is METIS's multilevel scheme with the edges on the disk. Label propagation finds clusters, and
// those become the nodes of a smaller graph, until one fits. METIS cuts that, and each larger graph
// in turn takes over the parts and refines them. Only a few numbers for each node stay in memory.
#pragma once

#include "partition/graph/cut.h"

namespace rowfleet {

absl::StatusOr<Owners> CutByStreaming(const InputGraph& graph, const NodeWeights& weights,
                                      std::span<const double> shares, PartitionJob& job);

}  // namespace rowfleet
