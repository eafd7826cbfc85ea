#include "server/storage/table_builder.h"

#include <algorithm>

#include "base/status.h"
#include "base/system_memory.h"
#include "kernels/initialize.h"
#include "server/runtime/user_code.h"

namespace rowfleet {
namespace {

constexpr size_t kStepBytes = 16 << 20;

// Servers on one host would each find room for their own shard, and only fail with the host full.
absl::Status CheckHostCouldHold(const TableBuilder& builder, const Policy& policy,
                                size_t row_bytes) {
  uint64_t bytes = 0;
  const ServerOptions& options = builder.server.options;
  const FleetConfig& fleet = options.fleet;
  for (int id = 0; id < fleet.size(); ++id) {
    if (fleet.servers[id].host != fleet.servers[options.server_id].host) continue;
    bytes += policy.RowsIn(fleet.PartitionOf(id)) * row_bytes;
  }
  const uint64_t total = ReadSystemMemory().host_total;
  if (bytes <= total) return absl::OkStatus();
  return ResourceExhausted("it needs ", FormatBytes(bytes), " of memory on this host, which has ",
                           FormatBytes(total));
}

// All memory is taken now, so that no later push can be the one that the kernel kills for.
absl::Status Populate(const TableBuilder& builder, Segment& segment, size_t bytes) {
  const size_t stride = kStepBytes * builder.server.pool.threads();
  for (size_t done = 0; done < bytes; done += stride) {
    RF_RETURN_IF_ERROR(builder.CheckRunning());
    RF_RETURN_IF_ERROR(CheckSpareMemory(bytes - done));
    std::vector<absl::Status> results((std::min(stride, bytes - done) - 1) / kStepBytes + 1);
    builder.server.pool.Run(static_cast<int>(results.size()), [&](int task) {
      const size_t offset = done + task * kStepBytes;
      results[task] = segment.Populate(offset, std::min(kStepBytes, bytes - offset));
    });
    for (const absl::Status& result : results) RF_RETURN_IF_ERROR(result);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Storage>> Allocate(const TableBuilder& builder,
                                                        const ShardTable& table,
                                                        const StateSpec& what) {
  RF_RETURN_IF_ERROR(ByteSize(what.dtype, what.shape).status());
  RowArray array{nullptr, what.dtype, table.policy.RowsIn(builder.server.partition()),
                 RowElements(what.shape)};
  const size_t bytes = array.rows * array.row_bytes();
  const Shape row_shape(what.shape.begin() + 1, what.shape.end());
  if (!table.device->is_host()) {
    RF_ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> memory, table.device->Allocate(bytes));
    array.data = memory.get();
    return std::make_shared<const Storage>(
        Storage{.name = what.name, .array = array, .row_shape = row_shape, .gpu_memory = memory});
  }
  RF_RETURN_IF_ERROR(CheckHostCouldHold(builder, table.policy, array.row_bytes()));
  RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, builder.server.budget.Reserve(bytes));
  RF_ASSIGN_OR_RETURN(
      std::shared_ptr<Segment> segment,
      Segment::Create({builder.generation, builder.server.incarnation, table.id}, bytes));
  if (builder.takes_memory) RF_RETURN_IF_ERROR(Populate(builder, *segment, bytes));
  array.data = segment->data();
  return std::make_shared<const Storage>(
      Storage{what.name, array, row_shape, std::move(segment), std::move(reservation)});
}

// Gives the table the state that its rule needs. What it has under the same name, it keeps.
absl::Status AllocateState(const TableBuilder& builder, ShardTable& table) {
  const auto old = std::exchange(table.state, {});
  for (const StateSpec& state : table.rule.State(table.spec.dtype, table.spec.shape)) {
    const auto kept = std::ranges::find(old, state.name, &Storage::name);
    if (kept != old.end()) {
      table.state.push_back(*kept);
      continue;
    }
    RF_ASSIGN_OR_RETURN(table.state.emplace_back(),
                        Annotate(Allocate(builder, table, state), "the state ", Quote(state.name)));
  }
  return absl::OkStatus();
}

absl::Status ResolveHandlers(const TableBuilder& builder, ShardTable& table) {
  const TableSpec& spec = table.spec;
  RF_ASSIGN_OR_RETURN(table.rule, UpdateRule::From(spec.push_handler, spec.dtype));
  RF_ASSIGN_OR_RETURN(table.pull_rule, PullRule::From(spec.pull_handler, spec.dtype));
  table.custom_push = table.custom_pull = nullptr;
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
                      const RowArray& run) {
  Shape shape = preloaded.spec.shape;
  shape[0] = run.rows;
  absl::Status status;
  RF_RETURN_IF_ERROR(CallUserCode("its fill", [&] {
    status = preloaded.fill(ids, MutableTensorView(run.data, run.dtype, shape));
  }));
  // One code for every failure, so that none is taken for an outage and tried again.
  return status.ok() ? status : FailedPrecondition("its fill failed: ", status.ToString());
}

// `fill` is given each run of `all`, which is one of the table's arrays, with its ids.
template <typename Function>
absl::Status FillRuns(const TableBuilder& builder, const ShardTable& table, const RowArray& all,
                      Function fill) {
  const auto step =
      static_cast<int64_t>(std::clamp<size_t>(kStepBytes / all.row_bytes(), 1, 1 << 18));
  for (int64_t first = 0; first < all.rows; first += step) {
    RF_RETURN_IF_ERROR(builder.CheckRunning());
    const RowArray target = all.Slice(first, step);
    // A GPU's rows are made on the host too, so that they are the same.
    std::vector<std::byte> staged(table.device->is_host() ? 0 : target.rows * target.row_bytes());
    RowArray run = target;
    if (!staged.empty()) run.data = staged.data();
    RF_RETURN_IF_ERROR(fill(table.policy.IdsIn(builder.server.partition(), first, run.rows), run));
    if (!staged.empty()) RF_RETURN_IF_ERROR(table.device->Fill(target, staged.data()));
  }
  return absl::OkStatus();
}

absl::Status Fill(const TableBuilder& builder, const ShardTable& table,
                  const PreloadedTable* preloaded) {
  const bool initializes = !IsAllZeroBits(table.spec.initializer);
  const bool preloads = preloaded != nullptr && preloaded->fill != nullptr;
  if (!initializes && !preloads) return absl::OkStatus();
  return FillRuns(builder, table, table.rows->array,
                  [&](std::span<const int64_t> ids, const RowArray& run) {
                    if (initializes)
                      Initialize(table.spec.initializer, ids, run, builder.server.pool);
                    return preloads ? CallFill(*preloaded, ids, run) : absl::OkStatus();
                  });
}

absl::StatusOr<std::shared_ptr<const ShardTable>> Build(const TableBuilder& builder,
                                                        ShardTable table) {
  const TableSpec& spec = table.spec;
  RF_RETURN_IF_ERROR(ResolveHandlers(builder, table));
  RF_ASSIGN_OR_RETURN(table.device, builder.server.devices.Open(spec.device));
  RF_ASSIGN_OR_RETURN(table.rows, Allocate(builder, table, {"", spec.dtype, spec.shape}));
  RF_RETURN_IF_ERROR(AllocateState(builder, table));
  return std::make_shared<const ShardTable>(std::move(table));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::Create(
    TableId id, const TableSpec& spec, const Policy& policy,
    const PreloadedTable* preloaded) const {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<const ShardTable> table, Build(*this, {id, spec, policy}));
  RF_RETURN_IF_ERROR(Fill(*this, *table, preloaded));
  return table;
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::CreateFrom(
    TableId id, const TableSpec& spec, const Policy& policy, const Reader& read) const {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<const ShardTable> table, Build(*this, {id, spec, policy}));
  for (const Storage* storage : table->Arrays()) {
    RF_RETURN_IF_ERROR(FillRuns(
        *this, *table, storage->array, [&](std::span<const int64_t> ids, const RowArray& run) {
          Shape shape = storage->row_shape;
          shape.insert(shape.begin(), run.rows);
          return read(storage->name, ids, MutableTensorView(run.data, run.dtype, shape));
        }));
  }
  return table;
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::CreateBlank(
    TableId id, const TableSpec& spec, const Policy& policy) const {
  return Build({server, generation, stopping, /*takes_memory=*/false}, {id, spec, policy});
}

absl::StatusOr<std::shared_ptr<const ShardTable>> TableBuilder::WithHandlers(
    const ShardTable& table, const Handler& push, const Handler& pull) const {
  ShardTable changed = table;
  changed.spec.push_handler = push;
  changed.spec.pull_handler = pull;
  RF_RETURN_IF_ERROR(ResolveHandlers(*this, changed));
  if (push.name != table.spec.push_handler.name) changed.state.clear();
  RF_RETURN_IF_ERROR(AllocateState(*this, changed));
  return std::make_shared<const ShardTable>(std::move(changed));
}

}  // namespace rowfleet
