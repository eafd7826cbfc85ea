#include "server/graph/index_spec.h"

#include "base/checksum.h"
#include "base/status.h"

namespace rowfleet {
namespace {

absl::StatusOr<IndexSpec::Values> CheckValuesTable(const ShardTable& table,
                                                   const v1::GraphIndexKey& key,
                                                   const GraphSchema& schema, size_t edge_type) {
  const GraphSchema::Relation& type = schema.edge_types[edge_type];
  const bool of_neighbors =
      IsSamePolicy(table.policy, schema.node_types[type.Neighbor(key.outgoing())]);
  const bool has_times = key.order() == v1::GraphIndexKey::ORDER_TIME;
  const std::string what = Cat("the ", has_times ? "times " : "weights ", Quote(table.spec.name));
  if (!of_neighbors && !IsSamePolicy(table.policy, type.policy)) {
    return InvalidArgument(what, " are not of the edges ", Quote(TypeNameOf(type.policy)),
                           ", nor of their neighbours");
  }
  if (RowElements(table.spec.shape) != 1) {
    return InvalidArgument(what, " have the shape ", FormatShape(table.spec.shape),
                           ", and must be one number in each row");
  }
  if (has_times && IsFloating(table.spec.dtype))
    return InvalidArgument(what, " are ", NameOf(table.spec.dtype), ", and must be integers");
  return IndexSpec::Values{table.id, table.spec.name, table.spec.dtype, table.policy, of_neighbors};
}

TableId HashIndexKey(const v1::GraphIndexKey& key, uint64_t version) {
  std::vector<uint64_t> words(key.tables().begin(), key.tables().end());
  words.insert(words.end(),
               {key.outgoing() ? 1U : 0U, static_cast<uint64_t>(key.order()), version});
  return TableId{Checksum(std::as_bytes(std::span(words))) | uint64_t{1} << 63};
}

}  // namespace

absl::Status CheckSchemaIsTheFleets(const GraphSchema& schema, const Shard& shard) {
  for (const std::vector<Policy>& types : {schema.node_types, schema.EdgePolicies()}) {
    for (const Policy& own : types) {
      const absl::StatusOr<Policy> fleets = shard.FindPolicy(own.name());
      if (fleets.ok() && IsSamePolicy(*fleets, own)) continue;
      return FailedPrecondition(
          "a server's --part-config divides ", Quote(own.name()),
          " otherwise than the fleet does; restart it with the fleet's files");
    }
  }
  return absl::OkStatus();
}

IndexSpec IndexSpec::Plain(Generation generation, bool outgoing) {
  IndexSpec spec{generation};
  spec.key.set_outgoing(outgoing);
  return spec;
}

absl::StatusOr<IndexSpec> IndexSpec::Of(Generation generation, const v1::GraphIndexKey& key,
                                        const GraphSchema& schema, const Shard& shard) {
  RF_RETURN_IF_ERROR(CheckSchemaIsTheFleets(schema, shard));
  IndexSpec spec{generation, key};
  if (spec.is_plain()) return Plain(generation, key.outgoing());
  if (!v1::GraphIndexKey::Order_IsValid(key.order()))
    return InvalidArgument("there is no order number ", key.order());
  if (key.tables_size() != std::ssize(schema.edge_types)) {
    return InvalidArgument("the index names ", key.tables_size(), " tables for ",
                           schema.edge_types.size(), " edge types");
  }
  spec.values.resize(key.tables_size());
  for (int type = 0; type < key.tables_size(); ++type) {
    if (key.tables(type) == 0) continue;
    RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{key.tables(type)}));
    RF_ASSIGN_OR_RETURN(spec.values[type], CheckValuesTable(*table, key, schema, type));
    spec.own_version += *table->version;
  }
  return spec;
}

TableId IndexSpec::id() const { return HashIndexKey(key, key.version()); }

TableId IndexSpec::id_without_version() const { return HashIndexKey(key, 0); }

}  // namespace rowfleet
