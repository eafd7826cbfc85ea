// The way from the ids that `rowfleet partition` has given out back to the user's own.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "partition/part_config.h"

namespace rowfleet {

// The files in a type's folder. docs/partitioning.md describes them.
inline constexpr const char* kOriginalNodeIds = "original_node_id.npy";
inline constexpr const char* kOriginalEdgeIds = "original_edge_id.npy";
inline constexpr const char* kNewEdgeIds = "new_edge_id.npy";
inline constexpr const char* kEdgeEnds = "edges.npy";
inline constexpr const char* kNodeNames = "node_names.txt";

// The nodes or the edges of one type, in the user's order. That is the order of their ids, of the
// lines of node_names.txt, or of the edge list, with the reverse of an edge right after it.
struct IdMap {
  // `policy` is as in "node~user".
  static absl::StatusOr<IdMap> Load(const PartConfig& config, const std::string& policy);

  std::vector<int64_t> new_ids;
  std::vector<int64_t> original_ids = {};  // For an edge, its place in the list.
  std::vector<std::string> names = {};     // Empty unless the nodes have names.
};

// For each of the ids of `to`, gives the id that the same node or edge has in `from`. Fails unless
// the two have the same nodes, or the same list of edges, of the type that `policy` names.
absl::StatusOr<std::vector<int64_t>> MatchIds(const PartConfig& from, const PartConfig& to,
                                              const std::string& policy);

}  // namespace rowfleet
