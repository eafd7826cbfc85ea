#include "collective/chunk_reducer.h"

#include <algorithm>
#include <array>

#include "base/status.h"
#include "collective/compression.h"

namespace rowfleet::collective {
namespace {

ReduceOp KernelOp(v1::Terms::Op op) {
  if (op == v1::Terms::OP_MIN) return ReduceOp::kMin;
  return op == v1::Terms::OP_MAX ? ReduceOp::kMax : ReduceOp::kSum;
}

// Reduces inputs that are scattered over pieces. Each step takes a run of elements that is
// contiguous in every input, or a single element that straddles two pieces.
absl::Status ReducePieces(Device& device, Reduction reduction, std::span<const Pieces> inputs,
                          const decltype(ChunkReduction::on_result)& on_result) {
  constexpr size_t kRunBytes = 64 << 10;
  const size_t size = SizeOf(reduction.dtype);
  const size_t all = reduction.elements;
  std::vector<PieceReader> readers(inputs.begin(), inputs.end());
  std::vector<const std::byte*> pointers(inputs.size());
  std::vector<std::array<std::byte, sizeof(double)>> split(inputs.size());
  reduction.inputs = pointers;
  for (size_t left = all; left > 0; left -= reduction.elements) {
    reduction.elements = on_result ? std::min(left, kRunBytes / size) : left;
    for (PieceReader& reader : readers) {
      reduction.elements = std::clamp<size_t>(reader.Contiguous() / size, 1, reduction.elements);
    }
    for (size_t i = 0; i < readers.size(); ++i) {
      pointers[i] = readers[i].TakeContiguous(reduction.elements * size);
      if (pointers[i] != nullptr) continue;
      readers[i].CopyTo(split[i].data(), size);
      pointers[i] = split[i].data();
    }
    RF_RETURN_IF_ERROR(device.Reduce(reduction));
    if (on_result) on_result(all - left, {{reduction.out, reduction.elements * size}});
    reduction.out += reduction.elements * size;
  }
  return absl::OkStatus();
}

}  // namespace

DType PartialDType(v1::Terms::Op op, DType dtype) {
  // An integer sum needs no widening: it wraps to the same value wherever it is truncated.
  const bool widens = op == v1::Terms::OP_MEAN || (op == v1::Terms::OP_SUM && IsFloating(dtype));
  return widens ? ExactDType(dtype) : dtype;
}

Payload Payload::Of(const v1::Encoding& encoding, Pieces bytes, std::shared_ptr<const void> owner) {
  return {std::move(bytes), static_cast<DType>(encoding.dtype()),
          static_cast<Compression>(encoding.compression()), std::move(owner)};
}

Payload Payload::Of(const google::protobuf::MessageLite& message) {
  const auto bytes = std::make_shared<const std::string>(message.SerializeAsString());
  return {{std::as_bytes(std::span(*bytes))}, DType::kUint8, Compression::kNone, bytes};
}

v1::Encoding Payload::encoding() const {
  v1::Encoding encoding;
  encoding.set_dtype(static_cast<v1::DType>(dtype));
  encoding.set_compression(static_cast<v1::Compression>(compression));
  return encoding;
}

absl::Status Payload::Check(DType wanted, size_t elements,
                            std::optional<v1::Terms::Op> partial) const {
  const bool known = compression == Compression::kNone ||
                     (v1::Compression_IsValid(static_cast<int>(compression)) && dtype == wanted &&
                      IsCompressible(dtype));
  if (known && (dtype == wanted || (partial && dtype == PartialDType(*partial, wanted))) &&
      TotalBytes(bytes) == EncodedBytes(dtype, compression, elements)) {
    return absl::OkStatus();
  }
  return InvalidArgument("a chunk of ", TotalBytes(bytes), " bytes is not ", elements, " of ",
                         NameOf(wanted));
}

ChunkBuffer ChunkBuffer::From(BufferPool& pool, size_t bytes) {
  const auto buffer = std::make_shared<Buffer>(pool.Take(bytes));
  return {buffer->data(), buffer};
}

std::byte* ChunkReducer::Scratch(size_t bytes) {
  if (scratch_used_ == scratch_.size()) scratch_.emplace_back();
  Buffer& buffer = scratch_[scratch_used_++];
  if (buffer.capacity() < bytes) buffer = Buffer(bytes);
  return buffer.data();
}

const std::byte* ChunkReducer::Join(const Pieces& pieces) {
  if (pieces.size() == 1) return pieces[0].data();
  PieceReader reader(pieces);
  std::byte* const joined = Scratch(reader.remaining());
  reader.CopyTo(joined, reader.remaining());
  return joined;
}

Pieces ChunkReducer::Widen(const Payload& payload, size_t elements, DType dtype) {
  if (payload.compression == Compression::kNone && payload.dtype == dtype) return payload.bytes;
  const std::span<std::byte> out(Scratch(elements * SizeOf(dtype)), elements * SizeOf(dtype));
  if (payload.compression != Compression::kNone) {
    Decompress(Join(payload.bytes), payload.compression, elements, dtype, out.data());
  } else {
    Convert(Join(payload.bytes), payload.dtype, elements, out.data(), dtype);
  }
  return {out};
}

Pieces ChunkReducer::Decode(const Payload& payload, size_t elements) {
  scratch_used_ = 0;
  return Widen(payload, elements, payload.dtype);
}

absl::Status ChunkReducer::Combine(const ChunkReduction& spec, DType dtype, std::byte* out,
                                   bool emits) {
  const size_t bytes = spec.elements * SizeOf(dtype);
  std::vector<Pieces> inputs;
  inputs.reserve(spec.inputs.size());
  for (const Payload& input : spec.inputs) {
    inputs.push_back(Widen(input, spec.elements, dtype));
    // Each call to a GPU is expensive, so make the input contiguous and call it once.
    if (!device_.is_host()) inputs.back() = {{Join(inputs.back()), bytes}};
  }
  const double divisor = spec.divisor.value_or(1);
  if (inputs.size() == 1 && divisor == 1 && (spec.weights.empty() || spec.weights[0] == 1)) {
    PieceReader(inputs[0]).CopyTo(out, bytes);
    if (emits) spec.on_result(0, {{out, bytes}});
    return absl::OkStatus();
  }
  return ReducePieces(device_,
                      {KernelOp(spec.op), dtype, spec.elements, {}, spec.weights, divisor, out},
                      inputs, emits ? spec.on_result : nullptr);
}

absl::StatusOr<Payload> ChunkReducer::Reduce(const ChunkReduction& spec,
                                             const Allocator& allocate) {
  scratch_used_ = 0;
  const size_t elements = spec.elements;
  const bool is_partial = !spec.divisor && spec.inputs.size() > 1;
  const bool has_wide = std::ranges::any_of(
      spec.inputs, [&](const Payload& input) { return input.dtype != spec.dtype; });
  const DType working = is_partial || has_wide ? PartialDType(spec.op, spec.dtype) : spec.dtype;
  Payload result{{}, spec.divisor ? spec.dtype : working};
  const size_t plain_bytes = elements * SizeOf(result.dtype);
  const bool compresses = spec.compression != Compression::kNone && IsCompressible(spec.dtype) &&
                          EncodedBytes(spec.dtype, spec.compression, elements) < plain_bytes;

  ChunkBuffer buffer = allocate(plain_bytes);
  std::byte* const combined =
      compresses || working != result.dtype ? Scratch(elements * SizeOf(working)) : buffer.data;
  const bool is_final = combined == buffer.data;
  RF_RETURN_IF_ERROR(Combine(spec, working, combined, spec.on_result && is_final));
  if (compresses && Compress(combined, working, elements, spec.compression, buffer.data)) {
    result.compression = spec.compression;
  } else if (!is_final) {
    Convert(combined, working, elements, buffer.data, result.dtype);
  }
  result.bytes = {{buffer.data, EncodedBytes(result.dtype, result.compression, elements)}};
  result.owner = std::move(buffer.owner);
  result.slot = buffer.slot;
  if (spec.on_result && !is_final) spec.on_result(0, Decode(result, elements));
  return result;
}

}  // namespace rowfleet::collective
