#pragma once

#include "partition/graph/job.h"

namespace rowfleet {

// If an edge file is one of the Open Graph Benchmark's raw folders, or a folder that has one, this
// puts that folder's edge lists, features and numbers of nodes in its place.
absl::Status ExpandOgbFolders(GraphPartitionOptions& options, PartitionJob& job);

}  // namespace rowfleet
