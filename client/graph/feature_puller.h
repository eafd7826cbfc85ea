#pragma once

#include "base/thread_pool.h"
#include "client/api/client_core.h"
#include "rowfleet/graph.h"

namespace rowfleet {

// Pulls the rows `ids[i]` of each `tables[i]` into memory from `buffers`. Small pulls take one
// round trip on the calling thread. Large ones are cut into slices, which the pool's threads share.
absl::StatusOr<std::vector<Subgraph::Rows>> PullFeatures(ClientCore& client,
                                                         std::span<const Table> tables,
                                                         std::span<const Ids> ids,
                                                         BufferPool& buffers, ThreadPool& pool);

}  // namespace rowfleet
