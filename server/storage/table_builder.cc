#include "server/storage/table_builder.h"

#include <algorithm>

#include "base/status.h"
#include "base/time.h"
#include "kernels/initialize.h"
#include "server/runtime/user_code.h"
#include "server/storage/dense_row_store.h"
#include "server/storage/keyed_row_store.h"

namespace rowfleet {
namespace {

absl::Status ResolveHandlers(const TableBuilder& builder, ShardTable& table) {
  const TableSpec& spec = table.spec;
  RF_ASSIGN_OR_RETURN(table.rule, UpdateRule::From(spec.push_handler, spec.dtype));
  RF_ASSIGN_OR_RETURN(table.pull_rule, PullRule::From(spec.pull_handler, spec.dtype));
  table.custom_push = table.custom_pull = nullptr;
  table.handler_pool = &builder.server.handler_pool;
  if (table.rule.kind == UpdateRule::Kind::kReadOnly && spec.keyed && spec.keyed->ttl)
    return InvalidArgument("a table whose keys expire cannot be read-only");
  if (table.rule.kind == UpdateRule::Kind::kCustom) {
    RF_ASSIGN_OR_RETURN(table.custom_push,
                        builder.server.handlers.FindPush(spec.push_handler.name));
  }
  if (table.pull_rule.custom) {
    RF_ASSIGN_OR_RETURN(table.custom_pull,
                        builder.server.handlers.FindPull(spec.pull_handler.name));
  }
  return absl::OkStatus();
}

absl::Status CallFill(const PreloadedTable& preloaded, std::span<const int64_t> ids,
                      const RowArray& rows) {
  Shape shape = preloaded.spec.shape;
  shape[0] = rows.rows;
  absl::Status status;
  RF_RETURN_IF_ERROR(CallUserCode("its fill", [&] {
    status = preloaded.fill(ids, MutableTensorView(rows.data, rows.dtype, shape));
  }));
  // One code for every failure, so that none is taken for an outage and tried again.
  return status.ok() ? status : FailedPrecondition("its fill failed: ", status.ToString());
}

using PieceFiller = std::function<absl::Status(std::span<const int64_t> ids, const RowArray& rows)>;

absl::Status FillArray(const TableBuilder& builder, RowStore& store, ArrayIndex array,
                       const PieceFiller& fill) {
  constexpr size_t kPieceBytes = 16 << 20;
  constexpr size_t kMinRowBytes = 64;  // Narrow rows count as this, which bounds a piece's ids.
  const size_t row_bytes = std::max(store.arrays()[array].row_bytes(), kMinRowBytes);
  return ForEachPiece(store.size(), row_bytes, kPieceBytes, [&](RowRange piece) {
    RF_RETURN_IF_ERROR(builder.CheckRunning());
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, store.CopyRange(array, piece, nullptr));
    return store.Load(array, piece, [&](const RowArray& rows) { return fill(ids, rows); });
  });
}

// Assigns their rows to those of `keys` that belong to this partition.
absl::Status AssignOwnKeys(const TableBuilder& builder, const ShardTable& table,
                           std::span<const int64_t> keys, const TensorView& rows) {
  RF_RETURN_IF_ERROR(builder.CheckRunning());
  RF_RETURN_IF_ERROR(CheckRows(rows, std::ssize(keys), table.spec.dtype, table.spec.shape));
  const int partition = builder.server.partition();
  const size_t row_bytes = table.values().row_bytes();
  std::vector<int64_t> own;
  std::vector<const std::byte*> values;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (table.policy.Locate(keys[i]).partition != partition) continue;
    own.push_back(keys[i]);
    values.push_back(rows.data() + i * row_bytes);
  }
  if (own.empty()) return absl::OkStatus();
  KeyedRowStore& store = *table.store->keyed();
  RF_ASSIGN_OR_RETURN(const std::vector<LocalRow> slots, store.Resolve(own));
  RF_ASSIGN_OR_RETURN(const RoomClaim room, store.MakeRoomFor(own));
  RF_RETURN_IF_ERROR(store.Apply({.kind = UpdateRule::Kind::kAssign}, kValuesArray,
                                 {own, slots, values}, {.unix_ms = UnixMillis()}));
  if (store.counters().evictions == 0) return absl::OkStatus();
  return FailedPrecondition("partition ", partition, " has more keys than its share of the ",
                            "capacity, which is ", store.key_count(), "; raise the capacity");
}

absl::Status LoadKeys(const TableBuilder& builder, const ShardTable& table,
                      const PreloadedTable& preloaded) {
  absl::Status added;  // The first error counts, even if `load` ignores it.
  absl::Status loaded;
  RF_RETURN_IF_ERROR(CallUserCode("its load", [&] {
    loaded = preloaded.load([&](std::span<const int64_t> keys, const TensorView& rows) {
      if (added.ok()) added = AssignOwnKeys(builder, table, keys, rows);
      return added;
    });
  }));
  RF_RETURN_IF_ERROR(added);
  return loaded.ok() ? loaded : FailedPrecondition("its load failed: ", loaded.ToString());
}

absl::StatusOr<std::shared_ptr<const ShardTable>> Build(const TableBuilder& builder,
                                                        ShardTable table, Populate when) {
  const TableSpec& spec = table.spec;
  RF_RETURN_IF_ERROR(ResolveHandlers(builder, table));
  RF_ASSIGN_OR_RETURN(Device* const device, builder.server.devices.Open(spec.device));
  std::vector<StateSpec> arrays = table.rule.State(spec.dtype, spec.shape);
  arrays.insert(arrays.begin(), {"", spec.dtype, spec.shape});
  RF_ASSIGN_OR_RETURN(
      table.store, spec.keyed
                       ? MakeKeyedRowStore(table.id, spec, table.policy, *device, arrays, builder)
                       : MakeDenseRowStore(table.id, table.policy, *device, arrays, when, builder));
  return std::make_shared<const ShardTable>(std::move(table));
}

}  // namespace

std::string DescribePreloading(const PreloadedTable& table) {
  return Cat("preloading ", Quote(table.spec.name), table.origin.empty() ? "" : " from ",
             table.origin);
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::Create(
    TableId id, const TableSpec& spec, const Policy& policy,
    const PreloadedTable* preloaded) const {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<const ShardTable> table,
                      Build(*this, {id, spec, policy}, Populate::kNow));
  if (spec.keyed) {
    if (preloaded != nullptr && preloaded->load != nullptr)
      RF_RETURN_IF_ERROR(LoadKeys(*this, *table, *preloaded));
    return table;
  }
  const bool initializes = !IsAllZeroBits(spec.initializer);
  const bool preloads = preloaded != nullptr && preloaded->fill != nullptr;
  if (!initializes && !preloads) return table;
  // A GPU's rows are made on the host too, so that they have the same bits.
  const auto fill = [&](std::span<const int64_t> ids, const RowArray& rows) {
    if (initializes) Initialize(spec.initializer, ids, rows, server.pool);
    return preloads ? CallFill(*preloaded, ids, rows) : absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(FillArray(*this, *table->store, kValuesArray, fill));
  return table;
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::CreateFrom(
    TableId id, const TableSpec& spec, const Policy& policy, const Reader& read) const {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<const ShardTable> table,
                      Build(*this, {id, spec, policy}, Populate::kNow));
  RowStore& store = *table->store;
  for (ArrayIndex index = 0; index < store.arrays().size(); ++index) {
    const ArraySpec& array = store.arrays()[index];
    const auto fill = [&](std::span<const int64_t> ids, const RowArray& rows) {
      return read(array.name, ids, {rows.data, array.dtype, array.ShapeFor(rows.rows)});
    };
    RF_RETURN_IF_ERROR(FillArray(*this, store, index, fill));
  }
  return table;
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::CreateBlank(
    TableId id, const TableSpec& spec, const Policy& policy) const {
  return Build(*this, {id, spec, policy}, Populate::kOnLoad);
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::WithHandlers(
    const ShardTable& table, const Handler& push, const Handler& pull) const {
  ShardTable changed = table;
  changed.spec.push_handler = push;
  changed.spec.pull_handler = pull;
  RF_RETURN_IF_ERROR(ResolveHandlers(*this, changed));
  const bool keep_state = push.name == table.spec.push_handler.name;
  const std::vector<StateSpec> state = changed.rule.State(table.spec.dtype, table.spec.shape);
  RF_ASSIGN_OR_RETURN(changed.store, table.store->WithState(state, keep_state, *this));
  return std::make_shared<const ShardTable>(std::move(changed));
}

}  // namespace rowfleet
