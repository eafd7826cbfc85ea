#include "net/wire/rows_codec.h"

#include <google/protobuf/io/coded_stream.h>

#include <bit>

#include "base/status.h"

namespace rowfleet {
namespace {

static_assert(std::endian::native == std::endian::little, "ids and rows travel as they lie");

using google::protobuf::io::CodedOutputStream;

// RowsRequest and RowsReply share these field numbers.
constexpr int kHeaderField = v1::RowsRequest::kHeaderFieldNumber;
constexpr int kIdsField = v1::RowsRequest::kIdsFieldNumber;
constexpr int kRowsField = v1::RowsRequest::kRowsFieldNumber;
static_assert(v1::RowsReply::kHeaderFieldNumber == kHeaderField &&
              v1::RowsReply::kRowsFieldNumber == kRowsField);

enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

// The size of the value that follows a tag. A varint is consumed, and leaves 0.
std::optional<uint64_t> ValueSize(uint64_t tag, PieceReader& reader) {
  switch (tag & 7) {
    case kVarint:
      return reader.ReadVarint() ? std::optional<uint64_t>(0) : std::nullopt;
    case kFixed64:
      return 8;
    case kLengthDelimited:
      return reader.ReadVarint();
    case kFixed32:
      return 4;
    default:
      return std::nullopt;
  }
}

template <typename Header>
absl::StatusOr<RowsMessage<Header>> Parse(const InFrame& frame, RowsMessage<Header> message = {}) {
  PieceReader reader(frame.pieces);
  const size_t total = reader.remaining();
  while (reader.remaining() > 0) {
    const size_t offset = total - reader.remaining();
    const uint64_t tag = reader.ReadVarint().value_or(0);
    const std::optional<uint64_t> size = tag >> 3 == 0 ? std::nullopt : ValueSize(tag, reader);
    if (!size || *size > reader.remaining()) {
      return InvalidArgument("malformed message: the field at byte ", offset, " of ", total,
                             " is not protobuf, or is cut short");
    }
    Pieces value = reader.Take(*size);
    if ((tag & 7) != kLengthDelimited) continue;
    if (tag >> 3 == kHeaderField) {
      RF_RETURN_IF_ERROR(Annotate(MergePieces(value, message.header), "malformed message"));
    } else if (tag >> 3 == kIdsField) {
      message.ids = std::move(value);
    } else if (tag >> 3 == kRowsField) {
      message.rows = std::move(value);
    }
  }
  return message;
}

size_t PrefixSize(size_t value_bytes) { return 1 + CodedOutputStream::VarintSize64(value_bytes); }

std::byte* WritePrefix(int field, size_t value_bytes, std::byte* out) {
  *out++ = static_cast<std::byte>(field << 3 | kLengthDelimited);
  return reinterpret_cast<std::byte*>(
      CodedOutputStream::WriteVarint64ToArray(value_bytes, reinterpret_cast<uint8_t*>(out)));
}

}  // namespace

absl::StatusOr<RequestView> ParseRequest(const InFrame& frame) {
  return Parse<v1::RowsRequest::Header>(frame);
}

absl::StatusOr<ReplyView> ParseReply(const InFrame& frame) {
  return Parse<v1::RowsReply::Header>(frame);
}

absl::StatusOr<Pieces> ParseHeaderAndRows(const InFrame& frame,
                                          google::protobuf::MessageLite& header) {
  RF_ASSIGN_OR_RETURN(auto message, Parse<google::protobuf::MessageLite&>(frame, {header}));
  return std::move(message.rows);
}

OutFrame FrameHeaderAndRows(const google::protobuf::MessageLite& header, Pieces rows,
                            std::shared_ptr<const void> owner) {
  const size_t header_bytes = header.ByteSizeLong();
  const size_t row_bytes = TotalBytes(rows);
  Buffer buffer(PrefixSize(header_bytes) + header_bytes + PrefixSize(row_bytes));
  std::byte* const inside = WritePrefix(kHeaderField, header_bytes, buffer.data());
  std::ignore = header.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(inside));
  WritePrefix(kRowsField, row_bytes, inside + header_bytes);
  const std::span<const std::byte> bytes(buffer.data(), buffer.capacity());
  return {std::move(buffer), bytes, std::move(rows), std::move(owner)};
}

RowsDraft DraftRowsMessage(const google::protobuf::MessageLite& header, size_t id_bytes,
                           size_t row_bytes, BufferPool& pool, Pieces more_rows) {
  const size_t all_row_bytes = row_bytes + TotalBytes(more_rows);
  constexpr size_t kAlignment = 64;
  const size_t header_bytes = header.ByteSizeLong();
  const size_t before_rows = PrefixSize(header_bytes) + header_bytes +
                             (id_bytes > 0 ? PrefixSize(id_bytes) + id_bytes : 0) +
                             PrefixSize(all_row_bytes);
  Buffer buffer = pool.Take(kAlignment + before_rows + row_bytes);
  const uintptr_t unshifted_rows = reinterpret_cast<uintptr_t>(buffer.data()) + before_rows;
  std::byte* const start = buffer.data() + (kAlignment - unshifted_rows % kAlignment);

  std::byte* ids = WritePrefix(kHeaderField, header_bytes, start);
  std::ignore = header.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(ids));
  ids += header_bytes;
  if (id_bytes > 0) ids = WritePrefix(kIdsField, id_bytes, ids);
  std::byte* const rows = WritePrefix(kRowsField, all_row_bytes, ids + id_bytes);
  return {{std::move(buffer), {start, before_rows + row_bytes}, std::move(more_rows)}, ids, rows};
}

absl::Status StatusOf(const v1::RowsReply::Header& header) {
  return {static_cast<absl::StatusCode>(header.code()), header.message()};
}

}  // namespace rowfleet
