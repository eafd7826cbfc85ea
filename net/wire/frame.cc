#include "net/wire/frame.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <cstring>

#include "base/status.h"

namespace rowfleet {

size_t TotalBytes(const Pieces& pieces) {
  size_t bytes = 0;
  for (const std::span<const std::byte> piece : pieces) bytes += piece.size();
  return bytes;
}

bool IsWorthLending(const Pieces& pieces) {
  constexpr size_t kLeastBytes = 64 << 10;
  return TotalBytes(pieces) >= std::max(kLeastBytes, pieces.size() * kLeastLentPieceBytes);
}

PieceReader::PieceReader(const Pieces& pieces)
    : next_piece_(pieces.begin()), remaining_(TotalBytes(pieces)) {}

std::span<const std::byte> PieceReader::Next(size_t limit) {
  while (current_.empty()) current_ = *next_piece_++;
  const std::span<const std::byte> next = current_.first(std::min(limit, current_.size()));
  current_ = current_.subspan(next.size());
  remaining_ -= next.size();
  return next;
}

std::optional<uint64_t> PieceReader::ReadVarint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && remaining_ > 0; shift += 7) {
    const auto byte = std::to_integer<uint64_t>(Next(1)[0]);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

Pieces PieceReader::Take(size_t bytes) {
  Pieces taken;
  while (bytes > 0) bytes -= taken.emplace_back(Next(bytes)).size();
  return taken;
}

void PieceReader::CopyTo(std::byte* out, size_t bytes) {
  while (bytes > 0) {
    const std::span<const std::byte> piece = Next(bytes);
    std::memcpy(out, piece.data(), piece.size());
    out += piece.size();
    bytes -= piece.size();
  }
}

const std::byte* PieceReader::TakeContiguous(size_t bytes) {
  return Contiguous() < bytes ? nullptr : Next(bytes).data();
}

size_t PieceReader::Contiguous() {
  while (current_.empty()) current_ = *next_piece_++;
  return current_.size();
}

OutFrame ToFrame(const google::protobuf::MessageLite& message) {
  const size_t size = message.ByteSizeLong();
  Buffer buffer(size);
  std::ignore = message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(buffer.data()));
  const std::span<const std::byte> bytes(buffer.data(), size);
  return {std::move(buffer), bytes};
}

absl::Status MergePieces(const Pieces& pieces, google::protobuf::MessageLite& message) {
  PieceReader reader(pieces);
  const size_t size = reader.remaining();
  if (size == 0) return absl::OkStatus();
  Buffer joined;
  const std::byte* data = reader.TakeContiguous(size);
  if (data == nullptr) {
    joined = Buffer(size);
    reader.CopyTo(joined.data(), size);
    data = joined.data();
  }
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(data),
                                               static_cast<int>(size));
  if (message.MergeFromCodedStream(&input) && input.ConsumedEntireMessage()) {
    return absl::OkStatus();
  }
  return InvalidArgument("the ", size, " bytes are not a ", message.GetTypeName());
}

}  // namespace rowfleet
