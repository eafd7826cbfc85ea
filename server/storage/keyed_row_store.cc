#include "server/storage/keyed_row_store.h"

#include "base/system_memory.h"
#include "kernels/initialize.h"
#include "partition/router.h"
#include "server/runtime/server_context.h"
#include "server/storage/growing_array.h"
#include "server/storage/key_directory.h"

namespace rowfleet {
namespace {

// What the directory takes for a key, at most.
constexpr size_t kBytesBesideRows = 32;

absl::Status KeysAreBusyError() { return Aborted("the keys are being written without pause"); }

struct SlotArray {
  template <typename... Arguments>
  explicit SlotArray(Arguments&&... arguments) : memory(std::forward<Arguments>(arguments)...) {}

  GrowingArray memory;
  WriteTracker tracker;
};

// All that stores which differ only in their push handler have in common, but for their arrays.
struct KeyedTable {
  KeyedTable(const SegmentId& segment_id, const TableSpec& spec, Policy its_policy,
             Device& its_device, ServerContext& its_server, uint64_t wanted_addresses)
      : id(segment_id),
        initializer(spec.initializer),
        policy(std::move(its_policy)),
        device(its_device),
        on_host(its_device.is_host()),
        server(its_server),
        addresses(wanted_addresses) {}

  const SegmentId id;
  const Initializer initializer;
  const Policy policy;
  Device& device;
  const bool on_host;
  ServerContext& server;
  const AddressShare addresses;

  // These are set once, while the table is made.
  int64_t max_slots = 0;
  std::shared_ptr<Segment> shared_segment;  // Null on a GPU.
  std::unique_ptr<GrowingArray> buckets;
  std::unique_ptr<GrowingArray> records;
  std::optional<MemoryBudget::Reservation> filter_reservation;
  std::unique_ptr<KeyDirectory> directory;

  // Held while memory grows. On a GPU, where that moves it, it is also held for each use.
  Mutex growth_mutex;
  std::atomic<int64_t> missing_slots = 0;
  // The sum of the RoomClaims, which may outlive the table.
  const std::shared_ptr<std::atomic<int64_t>> claimed_keys =
      std::make_shared<std::atomic<int64_t>>();
};

// A primary asks its budget, and a backup cannot refuse. A joiner may go a little over, as its
// primary may have.
enum class Budget { kAsk, kAskWithAllowance, kTake };

class SlotStore final : public KeyedRowStore {
 public:
  explicit SlotStore(std::shared_ptr<KeyedTable> table)
      : table_(std::move(table)), directory_(*table_->directory) {}

  // These two are called only while the store is being made.
  void AddArray(ArraySpec spec, std::shared_ptr<SlotArray> array) {
    specs_.push_back(std::move(spec));
    arrays_.push_back(std::move(array));
  }

  absl::Status AddState(const StateSpec& wanted) {
    ArraySpec spec = ArraySpec::Of(wanted);
    if (!table_->on_host) {
      AddArray(std::move(spec), std::make_shared<SlotArray>(table_->device));
      return absl::OkStatus();
    }
    const size_t pages = table_->max_slots * spec.row_bytes() / Segment::kHugePage + 1;
    RF_ASSIGN_OR_RETURN(std::shared_ptr<Segment> segment,
                        Annotate(Segment::CreateSparse(table_->id, pages * Segment::kHugePage),
                                 "the state ", Quote(wanted.name)));
    AddArray(std::move(spec),
             std::make_shared<SlotArray>(std::move(segment), 0, table_->server.budget));
    return absl::OkStatus();
  }

  const std::vector<ArraySpec>& arrays() const override { return specs_; }
  int64_t size() const override { return directory_.slots(); }
  uint64_t bytes() const override { return RowStore::bytes() + directory_.bytes(); }
  const Device& device() const override { return table_->device; }
  const std::shared_ptr<Segment>& segment() const override { return table_->shared_segment; }
  int64_t key_count() const override { return directory_.keys(); }
  KeyCounters counters() const override { return directory_.counters(); }
  int64_t missing_slots() const override { return table_->missing_slots; }

  // Reading.

  absl::StatusOr<std::vector<LocalRow>> Resolve(std::span<const int64_t> ids) const override {
    return Router(table_->policy).LocalRowsIn(table_->server.partition(), ids);
  }

  absl::Status Gather(ArrayIndex array, Lookup lookup, const LookupIds& ids) const override {
    const bool zeros = ids.missing_as_zeros || array != kValuesArray;
    return LookUp(lookup, [&](std::span<const LocalRow> some, std::byte* out) {
      const auto keys = ids.ids.subspan(some.data() - lookup.rows.data(), some.size());
      std::vector<Position> missing;
      RF_RETURN_IF_ERROR(GatherKeys(array, keys, out, missing));
      InitializeAt(zeros ? Initializer() : table_->initializer, keys, missing,
                   {out, specs_[array].dtype, std::ssize(keys), specs_[array].row_elements});
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::vector<int64_t>> CopyRange(ArrayIndex array, RowRange range,
                                                 std::byte* out) const override {
    const bool in_one_pass = out != nullptr && table_->on_host;
    std::vector<int64_t> keys;
    if (!directory_.index().CopySlots(in_one_pass ? arrays_[array]->memory.data() : nullptr,
                                      in_one_pass ? specs_[array].row_bytes() : 0, range.first,
                                      range.count, out, keys)) {
      return KeysAreBusyError();
    }
    std::vector<Position> missing;
    if (out != nullptr && !in_one_pass) RF_RETURN_IF_ERROR(GatherKeys(array, keys, out, missing));
    if (!missing.empty()) return KeysAreBusyError();
    return keys;
  }

  absl::Status Contains(std::span<const int64_t> keys, std::byte* found) const override {
    return directory_.index().Contains(keys, {}, found) ? absl::OkStatus() : KeysAreBusyError();
  }

  std::vector<int64_t> FindExpired(RowRange range, int64_t unix_ms) const override {
    return directory_.FindExpired(range, unix_ms);
  }

  absl::Status Scan(ArrayIndex array, RowRange range, const Reader& read) const override {
    std::vector<std::byte> staged(range.count * specs_[array].row_bytes());
    RF_RETURN_IF_ERROR(CopySlots(array, range.Rows(), staged.data()));
    return read(staged);
  }

  absl::StatusOr<int64_t> CountNonzero(ArrayIndex array, RowRange range) const override {
    absl::StatusOr<int64_t> count;
    RF_RETURN_IF_ERROR(WithArrays([&](std::span<const RowArray> all) {
      count = table_->device.CountNonzero(all[array].Slice(range.first, range.count));
      return absl::OkStatus();
    }));
    return count;
  }

  std::vector<SavedArray> SavedArrays() const override {
    std::vector<SavedArray> saved;
    for (ArrayIndex array = 0; array < arrays_.size(); ++array) {
      saved.push_back({SavedTensorName(specs_[array].name), specs_[array], size(),
                       &arrays_[array]->tracker,
                       std::bind_front(&SlotStore::CopySlots, this, array)});
    }
    for (SavedArray& own : directory_.Saved()) saved.push_back(std::move(own));
    return saved;
  }

  // Writing.

  absl::StatusOr<RoomClaim> MakeRoomFor(std::span<const int64_t> keys) override {
    // Most of the time there is room even if all are new, and they need not be looked up. Memory
    // is never given back, so only a little is taken on that guess.
    constexpr uint64_t kMostGuessedBytes = 32 << 20;
    if ((*table_->claimed_keys + keys.size()) * (row_bytes() + kBytesBesideRows) <=
        kMostGuessedBytes) {
      if (absl::StatusOr<RoomClaim> claim = Claim(std::ssize(keys)); claim.ok()) return claim;
    }
    std::optional<KeyDirectory::Write> write = directory_.Find(keys);
    for (; !write; write = directory_.Find(keys)) std::this_thread::yield();
    const int64_t more = std::ssize(write->new_keys);
    if (more == 0) return RoomClaim();
    absl::StatusOr<RoomClaim> claim = Claim(more);
    if (!absl::IsResourceExhausted(claim.status())) return claim;
    return ResourceExhausted("there is no room for ", more, " new keys beside the ", key_count(),
                             " of this partition: ", claim.status().message(),
                             "; erase some, or give the table a ttl or a capacity that fits");
  }

  absl::Status Apply(const UpdateRule& rule, ArrayIndex array, const PushedRows& pushed,
                     const WriteOptions& options) override {
    if (missing_slots() > 0) return absl::OkStatus();
    std::optional<KeyDirectory::Write> write = directory_.Find(pushed.ids);
    if (!write) return KeysAreBusyError();
    RF_RETURN_IF_ERROR(MakeRoom(key_count() + std::ssize(write->new_keys), Budget::kTake));
    const size_t unknown = write->new_keys.size();
    directory_.Admit(*write, options.is_push);
    RF_RETURN_IF_ERROR(InitializeSlots(write->new_keys, write->new_slots));
    if (write->new_keys.size() == unknown) {
      RF_RETURN_IF_ERROR(WriteSlots(rule, array, write->slots, pushed.values));
    } else {
      std::vector<LocalRow> slots;
      std::vector<const std::byte*> values;
      for (size_t i = 0; i < write->slots.size(); ++i) {
        if (write->slots[i] == kNoSlot) continue;
        slots.push_back(write->slots[i]);
        values.push_back(pushed.values[i]);
      }
      RF_RETURN_IF_ERROR(WriteSlots(rule, array, slots, values));
    }
    return ZeroSlots(directory_.Commit(*write, options.unix_ms));
  }

  absl::Status Erase(std::span<const int64_t> keys, std::optional<int64_t> expired_by) override {
    return missing_slots() > 0 ? absl::OkStatus() : ZeroSlots(directory_.Remove(keys, expired_by));
  }

  absl::StatusOr<std::shared_ptr<RowStore>> WithState(
      std::span<const StateSpec> state, bool keep_state,
      const AllocationContext& context) const override {
    const auto store = std::make_shared<SlotStore>(table_);
    store->AddArray(specs_[kValuesArray], arrays_[kValuesArray]);
    for (const StateSpec& wanted : state) {
      const auto kept = std::ranges::find(specs_, wanted.name, &ArraySpec::name);
      if (keep_state && kept != specs_.end()) {
        store->AddArray(*kept, arrays_[kept - specs_.begin()]);
      } else {
        RF_RETURN_IF_ERROR(store->AddState(wanted));
      }
    }
    // In steps, because pushes that need room wait meanwhile.
    const int64_t slots = size();
    const auto grow = [&](RowRange piece) {
      RF_RETURN_IF_ERROR(context.CheckRunning());
      return store->Grow(table_->on_host ? piece.end() : slots, 0, Budget::kAsk);
    };
    RF_RETURN_IF_ERROR(ForEachPiece(slots, store->row_bytes(), 16 << 20, grow));
    return store;
  }

  // Loading.

  absl::Status Load(ArrayIndex /*array*/, RowRange /*range*/, const Filler& /*fill*/) override {
    return Internal("the rows of a keyed table are loaded together with their keys");
  }

  absl::Status Append(std::span<const KeyRecord> records, std::span<const std::byte* const> rows,
                      int64_t rested_ms) override {
    const RowRange range{size(), std::ssize(records)};
    RF_RETURN_IF_ERROR(MakeRoom(range.end(), Budget::kAsk));
    return ReplaceSlots(range.Rows(), directory_.Revive(records, rested_ms), rows);
  }

  absl::Status MergeAdmissionFilter(std::span<const std::byte> saved) override {
    AdmissionFilter* const filter = directory_.admission_filter();
    return filter == nullptr ? absl::OkStatus() : filter->Merge(saved);
  }

  std::span<const std::byte> admission_filter() const override {
    const AdmissionFilter* const filter = directory_.admission_filter();
    return filter == nullptr ? std::span<const std::byte>() : filter->bytes();
  }

  std::shared_ptr<SlotChanges> WatchSlots() override { return directory_.Watch(); }
  void BeginTransfer() override { table_->missing_slots = 1; }

  absl::Status InstallSlots(std::span<const LocalRow> slots, std::span<const KeyRecord> records,
                            std::span<const std::byte* const> rows, int64_t total_slots) override {
    RF_RETURN_IF_ERROR(CheckSpareMemory(std::max<int64_t>(total_slots - size(), 0) * row_bytes()));
    // Every key takes a slot, so there are never more keys than slots.
    if (!slots.empty())
      RF_RETURN_IF_ERROR(MakeRoom(Raw(std::ranges::max(slots)) + 1, Budget::kAskWithAllowance));
    RF_RETURN_IF_ERROR(ReplaceSlots(slots, records, rows));
    table_->missing_slots = std::max<int64_t>(total_slots - size(), 1);
    return absl::OkStatus();
  }

  absl::Status EndTransfer(const KeyCounters& counters,
                           std::span<const std::byte> admission_filter) override {
    RF_RETURN_IF_ERROR(MergeAdmissionFilter(admission_filter));
    directory_.SetCounters(counters);
    table_->missing_slots = 0;
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<RoomClaim> Claim(int64_t keys) const {
    const int64_t claimed = *table_->claimed_keys += keys;
    RoomClaim claim(nullptr,
                    [total = table_->claimed_keys, keys](const void* /*none*/) { *total -= keys; });
    RF_RETURN_IF_ERROR(MakeRoom(key_count() + claimed, Budget::kAsk));
    return claim;
  }

  // Takes the memory for this many keys. The primary stops short of the end of the address space,
  // which leaves some for the writes that it has accepted and not yet applied.
  absl::Status MakeRoom(int64_t keys, Budget budget) const {
    const int64_t most = table_->max_slots - (budget == Budget::kAsk ? table_->max_slots / 8 : 0);
    if (keys > most) return ResourceExhausted("it has addresses for ", most, " keys");
    return Grow(std::max(keys, size()), keys, budget);
  }

  absl::Status Grow(int64_t slots, int64_t keys, Budget budget) const {
    std::vector<std::pair<GrowingArray*, size_t>> short_arrays;
    const auto need = [&](GrowingArray& array, size_t bytes) {
      if (array.bytes() < bytes) short_arrays.emplace_back(&array, bytes);
    };
    need(*table_->buckets, KeyIndex::BucketBytesFor(keys));
    need(*table_->records, slots * sizeof(KeyRecord));
    for (ArrayIndex array = 0; array < arrays_.size(); ++array)
      need(arrays_[array]->memory, slots * specs_[array].row_bytes());
    if (short_arrays.empty()) return absl::OkStatus();

    MutexLock lock(table_->growth_mutex);
    // The budget is asked for all at once, or one array could take what the others need to match
    // it.
    size_t total = 0;
    for (const auto& [array, bytes] : short_arrays) total += array->HostBytesFor(bytes);
    if (budget != Budget::kTake && total > 0) {
      MemoryBudget& memory = table_->server.budget;
      RF_RETURN_IF_ERROR(
          (budget == Budget::kAsk ? memory.Reserve(total) : memory.Hold(total)).status());
    }
    for (const auto& [array, bytes] : short_arrays) RF_RETURN_IF_ERROR(array->GrowTo(bytes));
    return absl::OkStatus();
  }

  // Calls `use` with the arrays, which stay where they are meanwhile.
  template <typename Use>
  absl::Status WithArrays(Use use) const {
    const int64_t slots = size();
    const auto run = [&] {
      std::vector<RowArray> all(arrays_.size());
      for (size_t i = 0; i < all.size(); ++i)
        all[i] = {arrays_[i]->memory.data(), specs_[i].dtype, slots, specs_[i].row_elements};
      return use(std::span<const RowArray>(all));
    };
    if (table_->on_host) return run();
    // An array of state may not have kept up with slots that another handler's store has added.
    RF_RETURN_IF_ERROR(Grow(slots, 0, Budget::kTake));
    MutexLock lock(table_->growth_mutex);
    return run();
  }

  absl::Status CopySlots(ArrayIndex array, std::span<const LocalRow> slots, std::byte* out) const {
    return WithArrays([&](std::span<const RowArray> all) {
      Lookup lookup = specs_[array].PlainLookup(slots, out);
      lookup.source = all[array];
      lookup.versions = &directory_.index().versions();
      return table_->device.Fetch(lookup);
    });
  }

  absl::Status GatherKeys(ArrayIndex array, std::span<const int64_t> keys, std::byte* out,
                          std::vector<Position>& missing) const {
    const KeyIndex& index = directory_.index();
    if (table_->on_host) {
      const bool whole = index.Gather(arrays_[array]->memory.data(), specs_[array].row_bytes(),
                                      keys, {}, out, missing);
      return whole ? absl::OkStatus() : KeysAreBusyError();
    }
    const uint64_t removals = index.removals();
    std::vector<LocalRow> slots(keys.size());
    if (!index.Find(keys, slots)) return KeysAreBusyError();
    for (Position at = 0; at < slots.size(); ++at) {
      if (slots[at] != kNoSlot) continue;
      missing.push_back(at);
      slots[at] = LocalRow{0};
    }
    if (missing.size() < keys.size()) RF_RETURN_IF_ERROR(CopySlots(array, slots, out));
    return index.removals() == removals ? absl::OkStatus() : KeysAreBusyError();
  }

  absl::Status WriteSlots(const UpdateRule& rule, ArrayIndex array, std::span<const LocalRow> slots,
                          std::span<const std::byte* const> values) {
    if (slots.empty()) return absl::OkStatus();
    const bool uses_state = rule.kind != UpdateRule::Kind::kAssign;
    for (ArrayIndex other = 0; other < arrays_.size(); ++other) {
      if (other == array || uses_state) arrays_[other]->tracker.BeforeWrite(slots);
    }
    return WithArrays([&](std::span<const RowArray> all) {
      return table_->device.Apply({rule, all[array], all.subspan(uses_state ? 1 : all.size()),
                                   &directory_.index().versions(), slots, values});
    });
  }

  // The rows are `stride` bytes apart.
  absl::Status AssignSlots(ArrayIndex array, std::span<const LocalRow> slots, const std::byte* rows,
                           size_t stride) {
    std::vector<const std::byte*> values(slots.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = rows + i * stride;
    return WriteSlots(UpdateRule(), array, slots, values);
  }

  absl::Status InitializeSlots(std::span<const int64_t> keys, std::span<const LocalRow> slots) {
    if (keys.empty() || IsAllZeroBits(table_->initializer)) return absl::OkStatus();
    const ArraySpec& spec = specs_[kValuesArray];
    const Buffer rows = table_->server.buffers->Take(keys.size() * spec.row_bytes());
    Initialize(table_->initializer, keys,
               {rows.data(), spec.dtype, std::ssize(keys), spec.row_elements}, table_->server.pool);
    return AssignSlots(kValuesArray, slots, rows.data(), spec.row_bytes());
  }

  absl::Status ZeroSlots(std::span<const LocalRow> slots) {
    if (slots.empty()) return absl::OkStatus();
    RF_RETURN_IF_ERROR(Grow(size(), 0, Budget::kTake));
    const std::vector<std::byte> zeros(row_bytes());
    for (ArrayIndex array = 0; array < arrays_.size(); ++array)
      RF_RETURN_IF_ERROR(AssignSlots(array, slots, zeros.data(), 0));
    return absl::OkStatus();
  }

  absl::Status ReplaceSlots(std::span<const LocalRow> slots, std::span<const KeyRecord> records,
                            std::span<const std::byte* const> rows) {
    directory_.Install(slots, records);
    std::vector<LocalRow> used;
    std::vector<LocalRow> freed;
    for (size_t i = 0; i < slots.size(); ++i)
      (records[i].is_free() ? freed : used).push_back(slots[i]);
    for (ArrayIndex array = 0; array < arrays_.size(); ++array)
      RF_RETURN_IF_ERROR(AssignSlots(array, used, rows[array], specs_[array].row_bytes()));
    return ZeroSlots(freed);
  }

  const std::shared_ptr<KeyedTable> table_;
  KeyDirectory& directory_;

  // These two are indexed by ArrayIndex.
  std::vector<ArraySpec> specs_;
  std::vector<std::shared_ptr<SlotArray>> arrays_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<RowStore>> MakeKeyedRowStore(TableId table, const TableSpec& spec,
                                                            const Policy& policy, Device& device,
                                                            std::span<const StateSpec> arrays,
                                                            const AllocationContext& context) {
  ServerContext& server = context.server;
  const KeyedOptions options = spec.keyed.value_or(KeyedOptions());
  const std::optional<int64_t> capacity =
      options.CapacityOf(server.partition(), policy.partitions());
  const ArraySpec values = ArraySpec::Of(arrays.front());
  const size_t shared_row_bytes = device.is_host() ? values.row_bytes() : 0;
  size_t slot_bytes = kBytesBesideRows;
  for (const StateSpec& array : arrays)
    slot_bytes += device.is_host() ? ArraySpec::Of(array).row_bytes() : 0;

  // Addresses for more keys than memory could hold, whatever the push handler comes to be. A full
  // table also holds the new keys of a write for a moment, until it has evicted others.
  constexpr int64_t kMostNewKeys = 1 << 25;
  const uint64_t memory = ReadSystemMemory().host_total;
  int64_t wanted = std::min<int64_t>((memory + memory / 4) / (shared_row_bytes + kBytesBesideRows),
                                     KeyIndex::kMaxSlots);
  if (capacity && *capacity < wanted) wanted = std::min(wanted, 2 * *capacity + kMostNewKeys);
  const auto shared =
      std::make_shared<KeyedTable>(SegmentId{context.generation, server.incarnation, table}, spec,
                                   policy, device, server, wanted * slot_bytes);
  shared->max_slots = static_cast<int64_t>(shared->addresses.bytes() / slot_bytes);
  if (shared->max_slots == 0) {
    return ResourceExhausted("the server has no memory or address space for a key of ",
                             FormatBytes(slot_bytes));
  }
  if (options.admit_after > 1) {
    RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation,
                        Annotate(server.budget.Reserve(AdmissionFilter::kBytes), "admit_after"));
    shared->filter_reservation.emplace(std::move(reservation));
  }

  const auto layout = KeyIndex::Layout::For(shared->max_slots, shared_row_bytes);
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<Segment> segment,
                      Segment::CreateSparse(shared->id, layout.bytes));
  if (shared->on_host) shared->shared_segment = segment;
  shared->buckets = std::make_unique<GrowingArray>(segment, 0, server.budget);
  shared->records = std::make_unique<GrowingArray>(segment, layout.records, server.budget);
  shared->directory = std::make_unique<KeyDirectory>(
      KeyIndex::Create(segment->data(), shared->max_slots, shared_row_bytes, segment->versions()),
      shared->max_slots, options, capacity);

  const auto store = std::make_shared<SlotStore>(shared);
  store->AddArray(values, shared->on_host
                              ? std::make_shared<SlotArray>(segment, layout.rows, server.budget)
                              : std::make_shared<SlotArray>(device));
  for (const StateSpec& state : arrays.subspan(1)) RF_RETURN_IF_ERROR(store->AddState(state));
  return store;
}

}  // namespace rowfleet
