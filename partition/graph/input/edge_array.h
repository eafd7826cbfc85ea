#pragma once

#include "partition/graph/input/edge_list.h"

namespace rowfleet {

// Appends the edges of an array of shape [E, 2] or [2, E]. One of [2, 2] has an edge in each row.
absl::Status ReadEdgeArray(const StoredTensor& array, RecordFile<Edge>& edges,
                           const OnProgress& on_progress);

}  // namespace rowfleet
