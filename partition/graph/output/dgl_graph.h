#pragma once

#include <span>
#include <string>

#include "partition/graph/output/renumber.h"
#include "partition/graph/output/scatter_writer.h"

namespace rowfleet {

// Writes each part's graph.dgl to its path, as DGL's partition_graph() does with a halo of one hop:
// the part's own nodes and the edges into them, then the edges out of them, and the nodes at the
// far ends. `edges` says where each type's edges.npy has its first edge.
absl::Status WriteDglGraphs(const InputGraph& graph, const Renumbering& renumbering,
                            std::span<const ScatterWriter::Place> edges,
                            std::span<const std::string> paths, PartitionJob& job);

}  // namespace rowfleet
