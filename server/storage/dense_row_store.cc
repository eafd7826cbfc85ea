#include "server/storage/dense_row_store.h"

#include <optional>

#include "base/system_memory.h"
#include "partition/router.h"
#include "server/runtime/server_context.h"
#include "server/storage/write_tracker.h"

namespace rowfleet {
namespace {

// The memory of one array. Stores that differ only in their push handler share it.
struct ArrayMemory {
  RowArray rows;

  // These three are for an array in host memory.
  std::shared_ptr<Segment> segment = nullptr;
  std::optional<MemoryBudget::Reservation> reservation = {};
  Populate populate = Populate::kNow;

  std::shared_ptr<std::byte> gpu_memory = nullptr;

  std::unique_ptr<WriteTracker> tracker = std::make_unique<WriteTracker>();
};

// Servers on one host would each find room for their own shard, and only fail with the host full.
absl::Status CheckHostCouldHold(const ServerOptions& options, const Policy& policy,
                                size_t row_bytes) {
  uint64_t bytes = 0;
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

absl::Status PopulateAll(Segment& segment, size_t bytes, const AllocationContext& context) {
  constexpr size_t kTaskBytes = 16 << 20;
  ThreadPool& pool = context.server.pool;
  const size_t stride = kTaskBytes * pool.threads();
  for (size_t done = 0; done < bytes; done += stride) {
    RF_RETURN_IF_ERROR(context.CheckRunning());
    RF_RETURN_IF_ERROR(CheckSpareMemory(bytes - done));
    std::vector<absl::Status> results((std::min(stride, bytes - done) - 1) / kTaskBytes + 1);
    pool.Run(static_cast<int>(results.size()), [&](int task) {
      const size_t offset = done + task * kTaskBytes;
      results[task] = segment.Populate(offset, std::min(kTaskBytes, bytes - offset));
    });
    for (const absl::Status& result : results) RF_RETURN_IF_ERROR(result);
  }
  return absl::OkStatus();
}

// Takes the huge pages that begin within `range`. Earlier ranges have taken the others.
absl::Status PopulateRange(const ArrayMemory& memory, RowRange range) {
  constexpr size_t kPage = Segment::kHugePage;
  constexpr size_t kCheckEvery = 16 * kPage;
  const size_t row_bytes = memory.rows.row_bytes();
  const size_t total = memory.rows.rows * row_bytes;
  const size_t end = range.end() * row_bytes;
  for (size_t at = (range.first * row_bytes + kPage - 1) / kPage * kPage; at < end; at += kPage) {
    if (at % kCheckEvery == 0) RF_RETURN_IF_ERROR(CheckSpareMemory(total - at));
    RF_RETURN_IF_ERROR(memory.segment->Populate(at, std::min(kPage, total - at)));
  }
  return absl::OkStatus();
}

class DenseRowStore final : public RowStore {
 public:
  DenseRowStore(TableId table, Policy policy, int partition, Device& device)
      : table_(table), policy_(std::move(policy)), partition_(partition), device_(device) {}

  // Call this only while the store is being made.
  absl::Status AllocateArray(const StateSpec& wanted, Populate when,
                             const AllocationContext& context) {
    absl::StatusOr<ArrayMemory> memory = Allocate(wanted, when, context);
    if (!memory.ok() && wanted.name.empty()) return memory.status();
    RF_RETURN_IF_ERROR(Annotate(memory.status(), "the state ", Quote(wanted.name)));
    AddArray(ArraySpec::Of(wanted), std::make_shared<const ArrayMemory>(*std::move(memory)));
    return absl::OkStatus();
  }

  const std::vector<ArraySpec>& arrays() const override { return specs_; }
  int64_t size() const override { return arrays_[kValuesArray].rows; }
  const Device& device() const override { return device_; }
  const std::shared_ptr<Segment>& segment() const override {
    return memory_[kValuesArray]->segment;
  }

  absl::StatusOr<std::vector<LocalRow>> Resolve(std::span<const int64_t> ids) const override {
    return Router(policy_).LocalRowsIn(partition_, ids);
  }

  absl::Status Gather(ArrayIndex array, Lookup lookup, const LookupIds& /*ids*/) const override {
    lookup.source = arrays_[array];
    lookup.versions = versions();
    return device_.Fetch(lookup);
  }

  absl::StatusOr<std::vector<int64_t>> CopyRange(ArrayIndex array, RowRange range,
                                                 std::byte* out) const override {
    if (out != nullptr) RF_RETURN_IF_ERROR(CopyRows(array, range.Rows(), out));
    return policy_.IdsIn(partition_, range.first, range.count);
  }

  absl::Status Apply(const UpdateRule& rule, ArrayIndex array, const PushedRows& pushed,
                     const WriteOptions& options) override {
    std::vector<LocalRow> rows;
    std::vector<const std::byte*> values;
    if (options.row_limit < size()) {
      for (size_t i = 0; i < pushed.rows.size(); ++i) {
        if (Raw(pushed.rows[i]) >= options.row_limit) continue;
        rows.push_back(pushed.rows[i]);
        values.push_back(pushed.values[i]);
      }
      return device_.Apply(BeginUpdate(rule, array, {{}, rows, values}));
    }
    return device_.Apply(BeginUpdate(rule, array, pushed));
  }

  void ApplyAll(std::span<const RowWrite> writes, ThreadPool& pool) override {
    if (!device_.is_host() || writes.front().options.row_limit < size())
      return RowStore::ApplyAll(writes, pool);
    std::vector<Update> updates;
    updates.reserve(writes.size());
    for (const RowWrite& write : writes)
      updates.push_back(BeginUpdate(write.rule, write.array, write.pushed));
    ApplyUpdates(updates, pool);
  }

  std::vector<SavedArray> SavedArrays() const override {
    std::vector<SavedArray> saved;
    for (ArrayIndex array = 0; array < specs_.size(); ++array) {
      saved.push_back({SavedTensorName(specs_[array].name), specs_[array], size(), &tracker(array),
                       std::bind_front(&DenseRowStore::CopyRows, this, array)});
    }
    return saved;
  }

  absl::Status Scan(ArrayIndex array, RowRange range, const Reader& read) const override {
    const RowArray slice = Slice(array, range);
    const size_t bytes = slice.rows * slice.row_bytes();
    if (device_.is_host()) return read({slice.data, bytes});
    std::vector<std::byte> staged(bytes);
    RF_RETURN_IF_ERROR(CopyRows(array, range.Rows(), staged.data()));
    return read(staged);
  }

  absl::Status Load(ArrayIndex array, RowRange range, const Filler& fill) override {
    const RowArray slice = Slice(array, range);
    if (device_.is_host()) {
      const ArrayMemory& memory = *memory_[array];
      if (memory.populate == Populate::kOnLoad) RF_RETURN_IF_ERROR(PopulateRange(memory, range));
      return fill(slice);
    }
    std::vector<std::byte> staged(slice.rows * slice.row_bytes());
    RF_RETURN_IF_ERROR(fill({staged.data(), slice.dtype, slice.rows, slice.row_elements}));
    return device_.Fill(slice, staged.data());
  }

  absl::StatusOr<int64_t> CountNonzero(ArrayIndex array, RowRange range) const override {
    return device_.CountNonzero(Slice(array, range));
  }

  absl::StatusOr<std::shared_ptr<RowStore>> WithState(
      std::span<const StateSpec> state, bool keep_state,
      const AllocationContext& context) const override {
    const auto store = std::make_shared<DenseRowStore>(table_, policy_, partition_, device_);
    store->AddArray(specs_[kValuesArray], memory_[kValuesArray]);
    for (const StateSpec& wanted : state) {
      const auto kept = std::ranges::find(specs_, wanted.name, &ArraySpec::name);
      if (keep_state && kept != specs_.end()) {
        store->AddArray(*kept, memory_[kept - specs_.begin()]);
      } else {
        RF_RETURN_IF_ERROR(store->AllocateArray(wanted, Populate::kNow, context));
      }
    }
    return store;
  }

 private:
  absl::StatusOr<ArrayMemory> Allocate(const StateSpec& wanted, Populate when,
                                       const AllocationContext& context) const {
    RF_RETURN_IF_ERROR(ByteSize(wanted.dtype, wanted.shape).status());
    RowArray rows{nullptr, wanted.dtype, policy_.RowsIn(partition_), RowElements(wanted.shape)};
    const size_t bytes = rows.rows * rows.row_bytes();
    if (!device_.is_host()) {
      RF_ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> memory, device_.Allocate(bytes));
      rows.data = memory.get();
      return ArrayMemory{.rows = rows, .gpu_memory = memory};
    }
    ServerContext& server = context.server;
    RF_RETURN_IF_ERROR(CheckHostCouldHold(server.options, policy_, rows.row_bytes()));
    RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, server.budget.Reserve(bytes));
    RF_ASSIGN_OR_RETURN(std::shared_ptr<Segment> shared,
                        Segment::Create({context.generation, server.incarnation, table_}, bytes));
    if (when == Populate::kNow) RF_RETURN_IF_ERROR(PopulateAll(*shared, bytes, context));
    rows.data = shared->data();
    return ArrayMemory{rows, std::move(shared), std::move(reservation), when};
  }

  // Tells the trackers of the rows, and gives the update that changes them.
  Update BeginUpdate(const UpdateRule& rule, ArrayIndex array, const PushedRows& pushed) const {
    Update update{rule, arrays_[array], {}, versions(), pushed.rows, pushed.values};
    if (rule.kind != UpdateRule::Kind::kAssign) update.state = std::span(arrays_).subspan(1);
    tracker(array).BeforeWrite(update.rows);
    for (size_t state = 0; state < update.state.size(); ++state)
      tracker(1 + state).BeforeWrite(update.rows);
    return update;
  }

  void AddArray(ArraySpec spec, std::shared_ptr<const ArrayMemory> memory) {
    specs_.push_back(std::move(spec));
    arrays_.push_back(memory->rows);
    memory_.push_back(std::move(memory));
  }

  absl::Status CopyRows(ArrayIndex array, std::span<const LocalRow> rows, std::byte* out) const {
    return Gather(array, specs_[array].PlainLookup(rows, out), {});
  }

  WriteTracker& tracker(ArrayIndex array) const { return *memory_[array]->tracker; }

  RowArray Slice(ArrayIndex array, RowRange range) const {
    return arrays_[array].Slice(range.first, range.count);
  }

  // The sequence counters of the values guard the state's rows too. A GPU needs none.
  RowVersions* versions() const { return segment() == nullptr ? nullptr : &segment()->versions(); }

  const TableId table_;
  const Policy policy_;
  const int partition_;
  Device& device_;

  // These three are indexed by ArrayIndex. They are separate because the kernels take the arrays as
  // one span.
  std::vector<ArraySpec> specs_;
  std::vector<RowArray> arrays_;
  std::vector<std::shared_ptr<const ArrayMemory>> memory_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<RowStore>> MakeDenseRowStore(TableId table, const Policy& policy,
                                                            Device& device,
                                                            std::span<const StateSpec> arrays,
                                                            Populate when,
                                                            const AllocationContext& context) {
  const auto store =
      std::make_shared<DenseRowStore>(table, policy, context.server.partition(), device);
  for (const StateSpec& array : arrays)
    RF_RETURN_IF_ERROR(store->AllocateArray(array, when, context));
  return store;
}

}  // namespace rowfleet
