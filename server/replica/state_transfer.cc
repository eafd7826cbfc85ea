#include "server/replica/state_transfer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "base/status.h"
#include "base/system_memory.h"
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

// Takes the memory of the huge pages that begin within `rows`. Earlier rows have taken the others.
absl::Status TakeMemory(const Storage& storage, const RowArray& rows) {
  constexpr size_t kPage = Segment::kHugePage;
  constexpr size_t kCheckEvery = 16 * kPage;
  const size_t total = storage.array.rows * storage.array.row_bytes();
  const size_t begin = rows.data - storage.array.data;
  const size_t end = begin + rows.rows * rows.row_bytes();
  for (size_t at = (begin + kPage - 1) / kPage * kPage; at < end; at += kPage) {
    if (at % kCheckEvery == 0) RF_RETURN_IF_ERROR(CheckSpareMemory(total - at));
    RF_RETURN_IF_ERROR(storage.segment->Populate(at, std::min(kPage, total - at)));
  }
  return absl::OkStatus();
}

absl::Status CopyIn(const ShardTable& table, const Storage& storage, const RowArray& rows,
                    const Pieces& part) {
  PieceReader reader(part);
  const size_t bytes = rows.rows * rows.row_bytes();
  if (reader.remaining() != bytes) return Internal("a piece of the snapshot has the wrong size");
  if (table.device->is_host()) {
    RF_RETURN_IF_ERROR(TakeMemory(storage, rows));
    reader.CopyTo(rows.data, bytes);
    return absl::OkStatus();
  }
  const Buffer staged(bytes);
  reader.CopyTo(staged.data(), bytes);
  return table.device->Fill(rows, staged.data());
}

}  // namespace

RangeCursor::RangeCursor(const Shard& shard) {
  for (const Shard::TablePtr& table : shard.Tables()) tables_.push_back(table->id);
}

std::optional<RowRange> RangeCursor::Next(const Shard& shard, size_t bytes) {
  for (; !tables_.empty(); tables_.pop_front(), next_row_ = 0) {
    const Shard::TablePtr table = shard.FindTable(tables_.front()).value_or(nullptr);
    if (table == nullptr || next_row_ == table->rows->array.rows) continue;
    RowRange range;
    range.set_table_id(Raw(table->id));
    range.set_first_row(next_row_);
    range.set_rows(std::clamp<int64_t>(static_cast<int64_t>(bytes / table->row_bytes()), 1,
                                       table->rows->array.rows - next_row_));
    next_row_ += range.rows();
    return range;
  }
  return std::nullopt;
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
  *head.mutable_ledger() = Images::Of(metadata.dedup_table);
  *head.mutable_steps() = Images::Of(metadata.steps, [&](const BufferedRows& held) {
    payload->AddCopy<int64_t>(held.ids);
    payload->AddCopy<LocalRow>(held.rows);
    payload->AddCopy<std::byte>({held.values.data(), held.values.capacity()});
  });
  v1::SnapshotPiece piece;
  *piece.mutable_head() = std::move(head);
  payload->AddCopy<char>(StableBytes(piece));
  std::rotate(payload->parts.begin(), payload->parts.end() - 1, payload->parts.end());
  return payload;
}

absl::StatusOr<LogPayloadPtr> CaptureRange(const Shard& shard, const RowRange& range,
                                           BufferPool& buffers) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{range.table_id()}));
  const auto payload = std::make_shared<LogPayload>();
  v1::SnapshotPiece piece;
  *piece.mutable_range() = range;
  payload->Add(piece);
  for (const Storage* storage : table->Arrays()) {
    const RowArray rows = storage->array.Slice(range.first_row(), range.rows());
    const size_t bytes = rows.rows * rows.row_bytes();
    Buffer buffer = buffers.Take(bytes);
    const std::span<std::byte> copy(buffer.data(), bytes);
    RF_RETURN_IF_ERROR(table->CopyOut(rows, copy.data()));
    payload->Add(OutFrame{std::move(buffer), copy});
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
    shard.SetHeldRows(*table, 0);
    shard.Apply(PutTable{table});
  }
  SyncStepBuffer steps = Images::Restore(head.steps(), [&] {
    auto held = std::make_shared<BufferedRows>();
    held->ids = piece.CopyOf<int64_t>(part++);
    held->rows = piece.CopyOf<LocalRow>(part++);
    PieceReader values(piece.parts.at(part++));
    const size_t bytes = values.remaining();
    held->reservation.emplace(
        builder.server.budget.Take(BufferedRows::MemoryFor(held->ids.size(), bytes)));
    held->values = Buffer(bytes);
    values.CopyTo(held->values.data(), bytes);
    return held;
  });
  shard.RestoreMetadata({Images::Restore(head.ledger()), std::move(steps)});
  return absl::OkStatus();
}

absl::Status InstallRange(const RowRange& range, const LogPayload& piece, Shard& shard) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{range.table_id()}));
  if (range.first_row() != shard.HeldRowsOf(*table)) {
    return Internal("a piece of the snapshot is out of its order");
  }
  size_t part = 1;
  for (const Storage* storage : table->Arrays()) {
    const RowArray rows = storage->array.Slice(range.first_row(), range.rows());
    RF_RETURN_IF_ERROR(CopyIn(*table, *storage, rows, piece.parts.at(part++)));
  }
  shard.SetHeldRows(*table, range.first_row() + range.rows());
  return absl::OkStatus();
}

}  // namespace rowfleet
