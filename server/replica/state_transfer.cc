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

}  // namespace

RangeCursor::RangeCursor(const Shard& shard) {
  for (const Shard::TablePtr& table : shard.Tables()) tables_.push_back(table->id);
}

std::optional<TableRange> RangeCursor::Next(const Shard& shard, size_t bytes) {
  for (; !tables_.empty(); tables_.pop_front(), next_row_ = 0) {
    const Shard::TablePtr table = shard.FindTable(tables_.front()).value_or(nullptr);
    if (table == nullptr || next_row_ == table->store->size()) continue;
    const RowStore& store = *table->store;
    const RowRange piece = RowRange::Piece(next_row_, store.size(), store.row_bytes(), bytes);
    TableRange range;
    range.set_table_id(Raw(table->id));
    range.set_first_row(piece.first);
    range.set_rows(piece.count);
    next_row_ = piece.end();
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
  *head.mutable_ledger() = StateCodec::Encode(metadata.dedup_table);
  *head.mutable_steps() = StateCodec::Encode(metadata.steps, [&](const BufferedRows& buffered) {
    payload->AddCopy<int64_t>(buffered.ids);
    payload->AddCopy<LocalRow>(buffered.rows);
    payload->AddCopy<std::byte>({buffered.values.data(), buffered.values.capacity()});
  });
  v1::SnapshotPiece piece;
  *piece.mutable_head() = std::move(head);
  payload->AddCopy<char>(StableBytes(piece));
  std::rotate(payload->parts.begin(), payload->parts.end() - 1, payload->parts.end());
  return payload;
}

absl::StatusOr<LogPayloadPtr> CaptureRange(const Shard& shard, const TableRange& range,
                                           BufferPool& buffers) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{range.table_id()}));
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
    buffered->values = Buffer(bytes);
    values.CopyTo(buffered->values.data(), bytes);
    return buffered;
  });
  shard.RestoreMetadata({StateCodec::Decode(head.ledger()), std::move(steps)});
  return absl::OkStatus();
}

absl::Status InstallRange(const TableRange& range, const LogPayload& piece, Shard& shard) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard.FindTable(TableId{range.table_id()}));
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
