// One gRPC message as raw bytes, independent of gRPC's types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "net/wire/buffer_pool.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace rowfleet {

inline constexpr size_t kMaxFrameBytes = 16 << 20;

// Bytes that lie in several places. They break anywhere, at any alignment.
using Pieces = std::vector<std::span<const std::byte>>;

size_t TotalBytes(const Pieces& pieces);

// Whether sending the pieces from where they lie costs less than copying them together.
inline constexpr size_t kLeastLentPieceBytes = 4 << 10;  // On average.
bool IsWorthLending(const Pieces& pieces);

// A message that was received, in the memory that it arrived in.
struct InFrame {
  Pieces pieces;
  std::shared_ptr<const void> owner;
};

// A message to send. gRPC takes the buffer over, and copies nothing.
struct OutFrame {
  Buffer buffer;
  std::span<const std::byte> bytes;  // Within `buffer`.
  Pieces tail = {};  // Sent after `bytes`, from memory that `tail_owner` keeps alive.
  std::shared_ptr<const void> tail_owner = nullptr;
};

// Reads pieces from front to back. `pieces` must outlive this object.
class PieceReader {
 public:
  explicit PieceReader(const Pieces& pieces);

  size_t remaining() const { return remaining_; }

  std::optional<uint64_t> ReadVarint();

  // For these three, `bytes` is at most remaining().
  Pieces Take(size_t bytes);
  void CopyTo(std::byte* out, size_t bytes);
  // Null, and nothing is read, if the bytes are not all in one piece.
  const std::byte* TakeContiguous(size_t bytes);

  // How many of the next bytes are in one piece. remaining() must not be 0.
  size_t Contiguous();

 private:
  // At least one and at most `limit` bytes.
  std::span<const std::byte> Next(size_t limit);

  Pieces::const_iterator next_piece_;
  std::span<const std::byte> current_;
  size_t remaining_;
};

OutFrame ToFrame(const google::protobuf::MessageLite& message);

// Merges the serialised message in `pieces` into `message`.
absl::Status MergePieces(const Pieces& pieces, google::protobuf::MessageLite& message);

}  // namespace rowfleet
