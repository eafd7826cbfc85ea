// Combining chunks in the reduction core, for a node or a server.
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

// The dtype in which a partial result travels, so that the whole is rounded only once.
DType PartialDType(v1::Terms::Op op, DType dtype);

// One chunk's bytes, which do not change while `owner` lives.
struct Payload {
  static Payload Of(const v1::Encoding& encoding, Pieces bytes, std::shared_ptr<const void> owner);
  static Payload Of(const google::protobuf::MessageLite& message);
  v1::Encoding encoding() const;

  // An error unless it can be `elements` of `wanted`, or a partial result of them.
  absl::Status Check(DType wanted, size_t elements, std::optional<v1::Terms::Op> partial) const;

  Pieces bytes;
  DType dtype;
  Compression compression = Compression::kNone;
  std::shared_ptr<const void> owner = nullptr;
  std::optional<uint32_t> slot = {};  // Where it lies in this node's arena.
};

// Memory for a payload.
struct ChunkBuffer {
  static ChunkBuffer From(BufferPool& pool, size_t bytes);

  std::byte* data;
  std::shared_ptr<const void> owner;
  std::optional<uint32_t> slot = {};
};

struct ChunkReduction {
  v1::Terms::Op op = v1::Terms::OP_SUM;
  DType dtype;
  size_t elements;
  std::vector<Payload> inputs = {};  // At least one. They have been checked.
  std::vector<double> weights = {};  // None, or one for each input.
  // Unset for a partial result.
  std::optional<double> divisor = {};
  Compression compression = Compression::kNone;
  // If set, it is given the result as others will decode it: a run of elements at a time, while
  // that is in the cache.
  std::function<void(size_t first, const Pieces& elements)> on_result = nullptr;
};

// For one thread at a time.
class ChunkReducer {
 public:
  using Allocator = std::function<ChunkBuffer(size_t bytes)>;

  // `device` outlives it.
  explicit ChunkReducer(Device& device) : device_(device) {}

  // The inputs, combined from first to last. A single one is copied as it is, if it can be.
  absl::StatusOr<Payload> Reduce(const ChunkReduction& spec, const Allocator& allocate);

  // The elements of `payload`, uncompressed. They may lie in this, until its next call.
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
