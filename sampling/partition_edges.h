// Reads the edges that touch one partition from the files of a partitioned graph, a few MB at a
// time: from the part's graph.dgl, or for the first format of `rowfleet partition` from edges.npy.
#pragma once

#include <functional>
#include <span>

#include "partition/part_config.h"
#include "sampling/graph_schema.h"

namespace rowfleet {

// All three ids are those of their own types, and are within them.
struct TypedEdge {
  size_t type;
  int64_t id;
  int64_t source;
  int64_t target;
};

using EdgeBlockVisitor = std::function<absl::Status(std::span<const TypedEdge> block)>;

// Visits all the edges of a partition, maybe among others, and in the same order each time.
using EdgeSource = std::function<absl::Status(const EdgeBlockVisitor& visit)>;

// The source has the edges into the partition's nodes, or with `outgoing` those of the edges out of
// them that the files have.
absl::StatusOr<EdgeSource> OpenPartitionEdges(const PartConfig& config, const GraphSchema& schema,
                                              int partition, bool outgoing);

}  // namespace rowfleet
