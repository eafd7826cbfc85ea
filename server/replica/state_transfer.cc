#include "server/replica/state_transfer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "base/status.h"
#include "net/wire/table_codec.h"
#include "server/replica/state_codec.h"

namespace rowfleet {
namespace {

// Protobuf writes maps in any order unless it is asked not to.
std::string StableBytes(const google::protobuf::MessageLite& message) {
  std::string bytes;
  google::protobuf::io::StringOutputStream sink(&bytes);
  google::protobuf::io::CodedOutputStream stream(&sink);
  stream.SetSerializationDeterministic(true);
  std::ignore = message.SerializeToCodedStream(&stream);
  stream.Trim();
  return bytes;
}

RowRange RowsOf(const TableRange& range) { return {range.first_row(), range.rows()}; }

absl::StatusOr<LogPayloadPtr> CaptureSlots(const KeyedRowStore& store, TableRange range,
                                           BufferPool& buffers, std::span<const LocalRow> changed) {
  TableRange::Keyed& keyed = *range.mutable_keyed();
  keyed.set_slots(store.size());
  if (keyed.last()) {
    const KeyCounters counters = store.counters();
    keyed.set_tick(counters.tick);
    keyed.set_admissions(counters.admissions);
    keyed.set_evictions(counters.evictions);
    keyed.set_expirations(counters.expirations);
  }
  const auto payload = std::make_shared<LogPayload>();
  v1::SnapshotPiece piece;
  *piece.mutable_range() = range;
  payload->Add(piece);
  std::vector<LocalRow> slots = RowsOf(range).Rows();
  slots.insert(slots.end(), changed.begin(), changed.end());
  const std::vector<SavedArray> saved = store.SavedArrays();
  std::vector<KeyRecord> records(slots.size());
  RF_RETURN_IF_ERROR(
      saved[store.arrays().size()].copy(slots, reinterpret_cast<std::byte*>(records.data())));
  std::vector<LocalRow> used;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!records[i].is_free()) used.push_back(slots[i]);
  }
  for (const SavedArray& array : std::span(saved).first(store.arrays().size())) {
    const size_t bytes = used.size() * array.spec.row_bytes();
    Buffer buffer = buffers.Take(bytes);
    const std::span<std::byte> copy(buffer.data(), bytes);
    RF_RETURN_IF_ERROR(array.copy(used, copy.data()));
    payload->Add(OutFrame{std::move(buffer), copy});
  }
  payload->AddCopy<KeyRecord>(records);
  payload->AddCopy(changed);
  payload->AddCopy(keyed.last() ? store.admission_filter() : std::span<const std::byte>());
  return payload;
}

absl::Status InstallSlots(const TableRange& range, const LogPayload& piece, KeyedRowStore& store) {
  if (range.first_row() != store.size() || store.missing_slots() == 0) {
    return Internal("a piece of the snapshot is out of its order");
  }
  const size_t arrays = store.arrays().size();
  const auto records = piece.CopyOf<KeyRecord>(1 + arrays);
  const auto changed = piece.CopyOf<LocalRow>(2 + arrays);
  std::vector<LocalRow> slots = RowsOf(range).Rows();
  slots.insert(slots.end(), changed.begin(), changed.end());
  const size_t used = records.size() - std::ranges::count_if(records, &KeyRecord::is_free);
  std::vector<std::vector<std::byte>> copies(arrays);
  std::vector<const std::byte*> rows(arrays);
  for (ArrayIndex array = 0; array < arrays; ++array) {
    copies[array] = piece.CopyOf<std::byte>(1 + array);
    rows[array] = copies[array].data();
    if (records.size() != slots.size() ||
        copies[array].size() != used * store.arrays()[array].row_bytes()) {
      return Internal("a piece of the snapshot has the wrong size");
    }
  }
  const TableRange::Keyed& keyed = range.keyed();
  RF_RETURN_IF_ERROR(store.InstallSlots(slots, records, rows, keyed.slots()));
  if (!keyed.last()) return absl::OkStatus();
  return store.EndTransfer(
      {keyed.tick(), keyed.admissions(), keyed.evictions(), keyed.expirations()},
      piece.CopyOf<std::byte>(3 + arrays));
}

}  // namespace

RangeCursor::RangeCursor(const Shard& shard) {
  for (const Shard::TablePtr& table : shard.Tables()) tables_.push_back(table->id);
}

std::optional<TableRange> RangeCursor::Next(const Shard& shard, size_t bytes) {
  for (; !tables_.empty(); tables_.pop_front(), next_row_ = 0) {
    const Shard::TablePtr table = shard.FindTable(tables_.front()).value_or(nullptr);
    if (table == nullptr) continue;
    const int64_t rows = table->store->size();
    if (next_row_ == rows && !table->spec.keyed) continue;
    const size_t row_bytes =
        table->store->row_bytes() + (table->spec.keyed ? sizeof(KeyRecord) : 0);
    RowRange piece{next_row_, 0};
    if (next_row_ < rows) piece = RowRange::Piece(next_row_, rows, row_bytes, bytes);
    if (next_row_ > 0) piece.count = std::min(piece.count + rows - known_rows_, rows - next_row_);
    known_rows_ = rows;
    next_row_ = piece.end();
    TableRange range;
    range.set_table_id(Raw(table->id));
    range.set_first_row(piece.first);
    range.set_rows(piece.count);
    if (table->spec.keyed && next_row_ == rows) {
      range.mutable_keyed()->set_last(true);
      tables_.pop_front();
      next_row_ = 0;
    }
    return range;
  }
  return std::nullopt;
}

std::vector<LocalRow> RangeCursor::TakeChangedSlots(const Shard& shard, const TableRange& range) {
  if (range.first_row() == 0) {
    const Shard::TablePtr table = shard.FindTable(TableId{range.table_id()}).value_or(nullptr);
    KeyedRowStore* const keyed = table == nullptr ? nullptr : table->store->keyed();
    changes_ = keyed == nullptr ? nullptr : keyed->WatchSlots();
  }
  if (changes_ == nullptr) return {};
  std::vector<LocalRow> slots = changes_->Take();
  std::erase_if(slots, [&](LocalRow slot) { return Raw(slot) >= range.first_row(); });
  return slots;
}

absl::StatusOr<LogPayloadPtr> CaptureHead(Shard& shard, v1::SnapshotPiece::Head head) {
  const auto payload = std::make_shared<LogPayload>();
  for (const Policy& policy : shard.Policies()) {
    std::string merged;
    for (const v1::Policy& part : ToParts(policy)) merged += part.SerializeAsString();
    payload->AddCopy<char>(merged);
    head.set_policies(head.policies() + 1);
  }
  for (const Shard::TablePtr& table : shard.Tables()) {
    v1::Table& described = *head.add_tables();
    described.set_id(Raw(table->id));
    *described.mutable_spec() = ToProto(table->spec);
  }
  const Shard::Metadata metadata = shard.CopyMetadata();
  *head.mutable_ledger() = StateCodec::Encode(metadata.dedup_table);
  *head.mutable_steps() = StateCodec::Encode(metadata.steps, [&](const BufferedRows& buffered) {
    payload->AddCopy<int64_t>(buffered.ids);
    payload->AddCopy<LocalRow>(buffered.rows);
    Buffer joined(buffered.ids.size() * buffered.row_bytes);
    const std::span<const std::byte> bytes(joined.data(), joined.capacity());
    std::byte* next = joined.data();
    for (const std::byte* row : buffered.values.rows)
      next = std::copy_n(row, buffered.row_bytes, next);
    payload->Add(OutFrame{std::move(joined), bytes});
  });
  v1::SnapshotPiece piece;
  *piece.mutable_head() = std::move(head);
  payload->AddCopy<char>(StableBytes(piece));
  std::rotate(payload->parts.begin(), payload->parts.end() - 1, payload->parts.end());
  return payload;
}

absl::StatusOr<LogPayloadPtr> CaptureRange(const Shard& shard, const TableRange& range,
                                           BufferPool& buffers,
                                           std::span<const LocalRow> changed_slots) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{range.table_id()}));
  if (const KeyedRowStore* keyed = table->store->keyed())
    return CaptureSlots(*keyed, range, buffers, changed_slots);
  const auto payload = std::make_shared<LogPayload>();
  v1::SnapshotPiece piece;
  *piece.mutable_range() = range;
  payload->Add(piece);
  const auto add_copy = [&](std::span<const std::byte> rows) {
    Buffer buffer = buffers.Take(rows.size());
    const std::span<std::byte> copy(buffer.data(), rows.size());
    std::ranges::copy(rows, copy.begin());
    payload->Add(OutFrame{std::move(buffer), copy});
    return absl::OkStatus();
  };
  for (ArrayIndex array = 0; array < table->store->arrays().size(); ++array) {
    RF_RETURN_IF_ERROR(table->store->Scan(array, RowsOf(range), add_copy));
  }
  return payload;
}

absl::Status InstallHead(const v1::SnapshotPiece::Head& head, const LogPayload& piece,
                         const TableBuilder& builder, Shard& shard) {
  size_t part = 1;
  while (part <= head.policies()) {
    v1::Policy proto;
    RF_RETURN_IF_ERROR(MergePieces(piece.parts.at(part++), proto));
    RF_ASSIGN_OR_RETURN(Policy policy, FromProto(proto));
    shard.Apply(PutPolicy{std::move(policy)});
  }
  for (const v1::Table& described : head.tables()) {
    RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(described.spec()));
    RF_ASSIGN_OR_RETURN(const Policy policy, shard.PolicyFor(spec));
    RF_ASSIGN_OR_RETURN(const Shard::TablePtr table,
                        Annotate(builder.CreateBlank(TableId{described.id()}, spec, policy),
                                 "table ", Quote(spec.name)));
    if (KeyedRowStore* keyed = table->store->keyed()) keyed->BeginTransfer();
    shard.SetHeldRows(*table, 0);
    shard.Apply(PutTable{table});
  }
  SyncStepBuffer steps = StateCodec::Decode(head.steps(), [&] {
    auto buffered = std::make_shared<BufferedRows>();
    buffered->ids = piece.CopyOf<int64_t>(part++);
    buffered->rows = piece.CopyOf<LocalRow>(part++);
    PieceReader values(piece.parts.at(part++));
    const size_t bytes = values.remaining();
    buffered->reservation.emplace(
        builder.server.budget.Take(BufferedRows::MemoryFor(buffered->ids.size(), bytes)));
    Buffer copy(bytes);
    values.CopyTo(copy.data(), bytes);
    buffered->row_bytes = bytes / std::max<size_t>(buffered->ids.size(), 1);
    buffered->values = RowValues::In(std::move(copy), buffered->ids.size(), buffered->row_bytes);
    return buffered;
  });
  shard.RestoreMetadata({StateCodec::Decode(head.ledger()), std::move(steps)});
  return absl::OkStatus();
}

absl::Status InstallRange(const TableRange& range, const LogPayload& piece, Shard& shard) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{range.table_id()}));
  if (KeyedRowStore* keyed = table->store->keyed()) return InstallSlots(range, piece, *keyed);
  if (range.first_row() != shard.HeldRowsOf(*table)) {
    return Internal("a piece of the snapshot is out of its order");
  }
  for (ArrayIndex array = 0; array < table->store->arrays().size(); ++array) {
    PieceReader reader(piece.parts.at(1 + array));
    const auto fill = [&](const RowArray& rows) {
      const size_t bytes = rows.rows * rows.row_bytes();
      if (reader.remaining() != bytes)
        return Internal("a piece of the snapshot has the wrong size");
      reader.CopyTo(rows.data, bytes);
      return absl::OkStatus();
    };
    RF_RETURN_IF_ERROR(table->store->Load(array, RowsOf(range), fill));
  }
  shard.SetHeldRows(*table, range.first_row() + range.rows());
  return absl::OkStatus();
}

}  // namespace rowfleet
