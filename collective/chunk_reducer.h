// The arithmetic of a reduction: decoding a chunk's inputs, combining them on a Device, and
// encoding the result. Nodes and servers share this code.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "collective/protocol.h"
#include "kernels/device.h"
#include "net/wire/frame.h"
#include "rowfleet/collective.h"

namespace rowfleet::collective {

// The dtype in which a partial result travels. It may be wider than `dtype`, so that the final
// result is rounded only once.
DType PartialDType(v1::Terms::Op op, DType dtype);

// One chunk's encoded bytes, which do not change while `owner` lives.
struct Payload {
  static Payload Of(const v1::Encoding& encoding, Pieces bytes, std::shared_ptr<const void> owner);
  static Payload Of(const google::protobuf::MessageLite& message);
  v1::Encoding encoding() const;

  // Fails unless the payload encodes `elements` values of dtype `wanted`. If `partial` is set, a
  // partial result of that op is accepted too.
  absl::Status Check(DType wanted, size_t elements, std::optional<v1::Terms::Op> partial) const;

  Pieces bytes;
  DType dtype;
  Compression compression = Compression::kNone;
  std::shared_ptr<const void> owner = nullptr;
  std::optional<uint32_t> slot = {};  // Set if the bytes lie in this node's ShmPool.
};

// Writable memory for a payload, from a BufferPool or, if `slot` is set, from a ShmPool.
struct ChunkBuffer {
  static ChunkBuffer From(BufferPool& pool, size_t bytes);

  std::byte* data;
  std::shared_ptr<const void> owner;
  std::optional<uint32_t> slot = {};
};

// The inputs and parameters for reducing one chunk.
struct ChunkReduction {
  v1::Terms::Op op = v1::Terms::OP_SUM;
  DType dtype;
  size_t elements;
  std::vector<Payload> inputs = {};  // At least one. Each has passed Payload::Check().
  std::vector<double> weights = {};  // Empty, or one for each input.
  // What the final result is divided by. Unset for a partial result.
  std::optional<double> divisor = {};
  Compression compression = Compression::kNone;
  // If set, this receives the result exactly as other nodes will decode it, one run of elements at
  // a time, while that run is still in the cache.
  std::function<void(size_t first, const Pieces& elements)> on_result = nullptr;
};

// Reduces one chunk at a time, reusing its scratch buffers. Not thread-safe.
class ChunkReducer {
 public:
  using Allocator = std::function<ChunkBuffer(size_t bytes)>;

  // `device` must outlive this object.
  explicit ChunkReducer(Device& device) : device_(device) {}

  // Combines the inputs, from first to last, into memory from `allocate`. A single input is copied
  // unchanged if it needs no scaling, conversion or compression.
  absl::StatusOr<Payload> Reduce(const ChunkReduction& spec, const Allocator& allocate);

  // Returns the elements of `payload`, uncompressed. They may lie in a scratch buffer, so they are
  // valid only until the next call of Reduce() or Decode().
  Pieces Decode(const Payload& payload, size_t elements);

 private:
  Pieces Widen(const Payload& payload, size_t elements, DType dtype);
  const std::byte* Join(const Pieces& pieces);
  absl::Status Combine(const ChunkReduction& spec, DType dtype, std::byte* out, bool emits);
  std::byte* Scratch(size_t bytes);

  Device& device_;
  std::deque<Buffer> scratch_;
  size_t scratch_used_ = 0;
};

}  // namespace rowfleet::collective
