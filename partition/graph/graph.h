// The user's files, read and checked against each other. What grows with the edges is on the disk.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "partition/graph/input/edge_list.h"
#include "partition/graph/input/text_features.h"

namespace rowfleet {

// The nodes of all types are numbered together, type by type, in the user's order.
struct NodeType {
  int64_t count() const { return nodes.count(); }

  std::string name;
  NodeSet nodes;
  int64_t first = 0;  // The number of its first node.
  std::vector<Feature> features = {};
};

struct EdgeType {
  enum class Direction { kAsListed, kBothWays, kReversed };

  // Calls `visit` with each edge of the type, its place in the list, and whether it runs against
  // the listed direction.
  template <typename Visitor>
  absl::Status ForEach(Visitor visit) const {
    int64_t place = 0;
    return listed->ForEach([&](const Edge& edge) {
      if (direction != Direction::kReversed) visit(edge, place, false);
      if (direction == Direction::kReversed ||
          (direction == Direction::kBothWays && edge.source != edge.target)) {
        visit(Edge{edge.target, edge.source}, place, true);
      }
      ++place;
    });
  }

  std::string name;
  size_t source_type;
  size_t target_type;
  std::shared_ptr<RecordFile<Edge>> listed = nullptr;  // A reversed type shares another's.
  Direction direction = Direction::kAsListed;
  std::vector<Feature> features = {};  // With a row for each listed edge.
};

struct InputGraph {
  static absl::StatusOr<InputGraph> Load(PartitionJob& job);

  // Calls `visit` with each edge that the files list, once.
  template <typename Visitor>
  absl::Status ForEachListedEdge(Visitor visit) const {
    for (const EdgeType& type : edge_types) {
      if (type.direction != EdgeType::Direction::kReversed)
        RF_RETURN_IF_ERROR(type.listed->ForEach(std::ref(visit)));
    }
    return absl::OkStatus();
  }

  bool has_default_types() const;
  uint64_t bytes() const;  // The memory that it holds.

  // Both are in the order of their names, as in DGL.
  std::vector<NodeType> node_types;
  std::vector<EdgeType> edge_types;
  int64_t nodes = 0;
  int64_t listed_edges = 0;
};

}  // namespace rowfleet
