#pragma once

#include <optional>
#include <vector>

#include "rowfleet/v1/graph.pb.h"
#include "sampling/graph_schema.h"
#include "server/storage/shard.h"

namespace rowfleet {

// A server that has rejoined got its tables from the fleet, and its schema from its own files.
absl::Status CheckSchemaIsTheFleets(const GraphSchema& schema, const Shard& shard);

// A GraphIndexKey that has been checked, with the tables that it names.
struct IndexSpec {
  // A table of weights or of times. It does not keep the table's rows alive.
  struct Values {
    TableId id;
    std::string name;
    DType dtype;
    Policy policy;
    bool of_neighbors;
  };

  // That of an index with no order.
  static IndexSpec Plain(Generation generation, bool outgoing);

  static absl::StatusOr<IndexSpec> Of(Generation generation, const v1::GraphIndexKey& key,
                                      const GraphSchema& schema, const Shard& shard);

  bool is_plain() const { return key.order() == v1::GraphIndexKey::ORDER_NONE; }

  // Stands for the table in the id of the index's segment. It is the same on every server, and no
  // table has it.
  TableId id() const;
  // The same for all versions of the tables.
  TableId id_without_version() const;

  Generation generation;
  v1::GraphIndexKey key;
  std::vector<std::optional<Values>> values = {};  // By edge type. Empty if it is plain.
  uint64_t own_version = 0;  // This partition's share of the tables' version, as of now.
};

}  // namespace rowfleet
