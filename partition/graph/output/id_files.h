// The edges in their new ids, and the files that lead from new ids to the user's and back.
#pragma once

#include <string>
#include <vector>

#include "partition/graph/output/renumber.h"
#include "partition/graph/output/scatter_writer.h"

namespace rowfleet {

// Writes the ids, the names and the classes of a type of node into `folder`. Sets each of its
// nodes' entries in `new_ids` to the node's new id within the type.
absl::Status WriteNodeIds(const InputGraph& graph, const Renumbering& renumbering, size_t type,
                          const std::string& folder, std::vector<int64_t>& new_ids);

// Returns where in edges.npy the edges begin.
absl::StatusOr<ScatterWriter::Place> WriteEdgeIds(const InputGraph& graph,
                                                  const Renumbering& renumbering, size_t type,
                                                  const std::vector<int64_t>& new_ids,
                                                  const std::string& folder,
                                                  const OnProgress& on_progress);

}  // namespace rowfleet
