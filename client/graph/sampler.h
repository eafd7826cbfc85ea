// Runs one request for a sample, on the calling thread: finds the seeds, asks all partitions for
// one hop after another, and pulls the features.
#pragma once

#include "base/thread_pool.h"
#include "client/graph/graph_connection.h"
#include "rowfleet/graph.h"

namespace rowfleet {

// What all of one client's samples share.
struct SamplingResources {
  // Faulting fresh memory in would take longer than filling it with a batch's features.
  static constexpr size_t kMostIdleBytes = size_t{2} << 30;

  const std::shared_ptr<BufferPool> buffers = std::make_shared<BufferPool>(kMostIdleBytes);
  // One thread can neither fill a fast link nor use the bandwidth of memory.
  ThreadPool pullers{std::min(UsableCores(), 4)};
};

absl::StatusOr<Subgraph> RunSample(GraphConnection& graph, const SampleRequest& request,
                                   SamplingResources& resources);

// `ids` must be those of edges of the type.
absl::StatusOr<EdgeEnds> FindEdgeEnds(GraphConnection& graph, size_t type, Ids ids);

}  // namespace rowfleet
