#include "collective/operands.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "base/system_memory.h"
#include "collective/round_signature.h"

namespace rowfleet::collective {
namespace {

// Rounds up to this size are always staged: the copy costs less than waiting for the verdict.
constexpr size_t kAlwaysStagedBytes = 256 << 10;

// Calls `visit` for each extent that `chunk` overlaps, with the extent's index, and the byte offset
// and length of the overlap within the extent.
template <typename Visitor>
void VisitExtents(const FlatLayout& layout, const Chunk& chunk, Visitor visit) {
  const int64_t end = chunk.begin + chunk.elements;
  size_t index = layout.ExtentAt(chunk.begin);
  for (int64_t at = chunk.begin; at < end; ++index) {
    const FlatLayout::Extent& extent = layout.extents()[index];
    const int64_t taken = std::min(end, extent.begin + extent.elements) - at;
    const size_t size = SizeOf(extent.dtype);
    if (taken > 0) visit(index, (at - extent.begin) * size, taken * size);
    at += taken;
  }
}

// Finds each extent in `views`, which hold the blocks of `peers` in ascending order. If `peers` is
// empty, the views are whole tensors.
template <typename Byte>
std::vector<Byte*> PointersInto(const FlatLayout& layout,
                                const std::vector<BasicTensorView<Byte>>& views,
                                std::span<const PeerId> peers) {
  std::vector<Byte*> pointers;
  pointers.reserve(layout.extents().size());
  for (const FlatLayout::Extent& extent : layout.extents()) {
    const auto found = std::ranges::lower_bound(peers, extent.peer);
    const bool has = peers.empty() || (found != peers.end() && *found == extent.peer);
    Byte* const first = views[extent.tensor].data();
    pointers.push_back(has && extent.elements > 0 ? first + (found - peers.begin()) * extent.bytes()
                                                  : nullptr);
  }
  return pointers;
}

// Allocates the outputs of a call that receives a broadcast without knowing its shapes.
absl::Status Receive(const v1::Terms& signature, const FlatLayout& layout, CollectiveCall& call) {
  if (layout.bytes() > kAlwaysStagedBytes) RF_RETURN_IF_ERROR(CheckSpareMemory(layout.bytes()));
  call.received->clear();
  for (const FlatLayout::Extent& extent : layout.extents()) {
    call.received->push_back({extent.dtype, ShapeOf(signature.tensors(extent.tensor)),
                              std::vector<std::byte>(extent.bytes())});
    call.outputs.push_back(call.received->back().view());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Operands> Operands::Make(const v1::Terms& signature, const FlatLayout& layout,
                                        const GroupInfo& group, std::span<CollectiveCall> calls,
                                        Buffer& staging) {
  Operands operands(layout);
  operands.reduces_ = Reduces(signature);
  const bool gathers = signature.kind() == v1::Terms::KIND_ALL_GATHER;
  bool staged = layout.bytes() <= kAlwaysStagedBytes;
  for (CollectiveCall& call : calls) {
    if (call.received != nullptr) RF_RETURN_IF_ERROR(Receive(signature, layout, call));
    std::span<const PeerId> own;
    std::span<const PeerId> all;
    if (HasBlocks(signature)) {
      own = {call.claim.peers().data(), static_cast<size_t>(call.claim.peers_size())};
      all = group.peers();
    }
    if (!call.outputs.empty()) {
      operands.outputs_.push_back(PointersInto(layout, call.outputs, gathers ? all : own));
      staged |= call.all_or_nothing;
    }
    if (call.inputs.empty()) continue;
    Pointers<const std::byte> pointers = PointersInto(layout, call.inputs, gathers ? own : all);
    if (!gathers || operands.inputs_.empty()) {
      operands.inputs_.push_back(std::move(pointers));
      continue;
    }
    for (size_t i = 0; i < pointers.size(); ++i) {
      if (pointers[i] != nullptr) operands.inputs_[0][i] = pointers[i];
    }
  }
  if (staged || operands.Overlap()) RF_RETURN_IF_ERROR(operands.SetUpStaging(staging));
  return operands;
}

// Whether a result could overwrite an input that has yet to be read, as with tied weights.
bool Operands::Overlap() const {
  struct Span {
    const std::byte* begin;
    size_t extent;
    auto operator<=>(const Span&) const = default;
  };
  std::vector<Span> spans;
  const auto add = [&](const auto& all) {
    for (const auto& pointers : all) {
      for (size_t i = 0; i < pointers.size(); ++i) {
        if (pointers[i] != nullptr) spans.push_back({pointers[i], i});
      }
    }
  };
  add(inputs_);
  add(outputs_);
  std::sort(spans.begin(), spans.end());
  return std::ranges::adjacent_find(spans, [&](const Span& a, const Span& b) {
           return a != b && b.begin < a.begin + layout_->extents()[a.extent].bytes();
         }) != spans.end();
}

absl::Status Operands::SetUpStaging(Buffer& staging) {
  const std::vector<FlatLayout::Extent>& extents = layout_->extents();
  const auto is_wanted = [&](size_t i) {
    return std::ranges::any_of(outputs_,
                               [i](const auto& pointers) { return pointers[i] != nullptr; });
  };
  size_t bytes = 0;
  for (size_t i = 0; i < extents.size(); ++i) bytes += is_wanted(i) ? extents[i].bytes() : 0;
  if (staging.capacity() < bytes) {
    staging = Buffer();
    if (bytes > kAlwaysStagedBytes) RF_RETURN_IF_ERROR(CheckSpareMemory(bytes));
    staging = Buffer(bytes);
  }
  std::byte* next = staging.data();
  for (size_t i = 0; i < extents.size(); ++i) {
    staging_.push_back(is_wanted(i) ? std::exchange(next, next + extents[i].bytes()) : nullptr);
    // Data that this node sends to itself is read now, because the results may overwrite it.
    if (!reduces_ && staging_[i] != nullptr && !inputs_.empty() && inputs_[0][i] != nullptr) {
      std::memcpy(staging_[i], inputs_[0][i], extents[i].bytes());
    }
  }
  return absl::OkStatus();
}

void Operands::AddInputs(const Chunk& chunk, std::vector<Payload>& inputs) const {
  for (const Pointers<const std::byte>& pointers : inputs_) {
    Payload& input = inputs.emplace_back(Payload{{}, chunk.dtype});
    VisitExtents(*layout_, chunk, [&](size_t extent, size_t offset, size_t bytes) {
      input.bytes.emplace_back(pointers[extent] + offset, bytes);
    });
  }
}

void Operands::Store(const Chunk& chunk, const Pieces& elements, bool is_warm) const {
  constexpr size_t kCachedBytes = 16 << 20;
  const bool is_cold = !is_warm && layout_->bytes() > kCachedBytes;
  for (const Pointers<std::byte>& pointers : is_staged() ? std::span(&staging_, 1) : outputs_) {
    PieceReader reader(elements);
    VisitExtents(*layout_, chunk, [&](size_t extent, size_t offset, size_t bytes) {
      if (pointers[extent] == nullptr) {
        reader.Take(bytes);
      } else if (is_cold) {
        for (const std::span<const std::byte> piece : reader.Take(bytes)) {
          CopyPastCache(piece.data(), piece.size(), pointers[extent] + offset);
          offset += piece.size();
        }
      } else {
        reader.CopyTo(pointers[extent] + offset, bytes);
      }
    });
  }
}

void Operands::Commit() const {
  if (!is_staged() && (reduces_ || inputs_.empty())) return;
  for (const Pointers<std::byte>& pointers : outputs_) {
    for (size_t i = 0; i < pointers.size(); ++i) {
      const std::byte* const from = is_staged() ? staging_[i] : inputs_[0][i];
      if (pointers[i] == nullptr || from == nullptr || from == pointers[i]) continue;
      std::memcpy(pointers[i], from, layout_->extents()[i].bytes());
    }
  }
}

}  // namespace rowfleet::collective
