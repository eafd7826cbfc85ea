#pragma once

#include <optional>
#include <vector>

#include "rowfleet/graph.h"
#include "sampling/graph_schema.h"

namespace rowfleet {

// What follows from a SampleRequest that has been checked. Types are their indices in the schema.
// It points into the request, which must outlive it.
struct SamplePlan {
  // The type that a table has a row for each id of.
  struct TableType {
    bool is_of_nodes;
    size_t type;
  };

  struct LinkTypes {
    size_t type = 0;
    std::optional<size_t> reverse = {};  // Set if the links' reverses are excluded.
  };

  // Checks all that can be checked without a server.
  static absl::StatusOr<SamplePlan> Of(const SampleRequest& request, const GraphSchema& schema);

  bool outgoing = false;
  bool by_time = false;
  bool disjoint = false;
  size_t hops = 0;
  std::vector<std::vector<int64_t>> fanouts;  // By edge type and hop.

  std::vector<size_t> seed_types;  // For each of the request's `nodes`.
  LinkTypes links;
  LinkTypes excluded_links;
  std::vector<std::vector<int64_t>> excluded_ids;  // By edge type.

  // The request's weights or times, or null: each node type's own, and each edge type's own.
  std::vector<const Table*> node_values;
  std::vector<const Table*> edge_values;
  // By edge type: the table that orders its edges, which is its own or else its neighbours', or
  // null.
  std::vector<const Table*> order_tables;

  std::vector<TableType> feature_types;
};

}  // namespace rowfleet
