// Runs one request for a sample, on the calling thread: finds the seeds, asks all partitions for
// one hop after another, and then pulls the features in one batch.
#pragma once

#include "client/graph/graph_connection.h"
#include "rowfleet/graph.h"

namespace rowfleet {

// The features' memory comes from `buffers`.
absl::StatusOr<Subgraph> RunSample(GraphConnection& graph, const SampleRequest& request,
                                   BufferPool& buffers);

// `ids` must be those of edges of the type.
absl::StatusOr<EdgeEnds> FindEdgeEnds(GraphConnection& graph, size_t type, Ids ids);

}  // namespace rowfleet
