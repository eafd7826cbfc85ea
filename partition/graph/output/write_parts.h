#pragma once

#include <string>

#include "partition/graph/output/renumber.h"

namespace rowfleet {

// Writes all the files of a partitioned graph into `folder`, whose name ends with a slash.
absl::Status WritePartitionedGraph(const InputGraph& graph, const Renumbering& renumbering,
                                   CutMethod method, const std::string& folder, PartitionJob& job);

}  // namespace rowfleet
