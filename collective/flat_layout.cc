#include "collective/flat_layout.h"

#include <algorithm>
#include <numeric>

#include "collective/chunk_reducer.h"
#include "collective/round_signature.h"

namespace rowfleet::collective {

FlatLayout::FlatLayout(const v1::Terms& signature, const GroupInfo& group) : op_(signature.op()) {
  for (const v1::GroupNode& node : group.proto().nodes()) {
    if (node.bandwidth() > 0) least_bandwidth_ = std::min(least_bandwidth_, node.bandwidth());
  }
  const auto add_all = [&](PeerId peer, int64_t blocks) {
    for (int index = 0; index < signature.tensors_size(); ++index) {
      const v1::Terms::Tensor& tensor = signature.tensors(index);
      const int64_t whole = std::accumulate(tensor.shape().begin(), tensor.shape().end(),
                                            uint64_t{1}, std::multiplies<>());
      extents_.push_back({elements_, whole / blocks, DTypeOf(tensor), index, peer});
      elements_ += extents_.back().elements;
      bytes_ += extents_.back().bytes();
    }
  };
  if (!HasBlocks(signature)) {
    add_all(0, 1);
    return;
  }
  for (const v1::GroupNode& node : group.proto().nodes()) {
    for (const PeerId peer : node.peers()) add_all(peer, std::ssize(group.peers()));
  }
}

size_t FlatLayout::ExtentAt(int64_t element) const {
  return std::ranges::upper_bound(extents_, element, {}, &Extent::begin) - extents_.begin() - 1;
}

// Nothing overlaps the return trip of a part's last chunk, so a chunk must be a small fraction of
// the part, and quick to send on a slow link. Chunks must not be tiny either: on a fast link, the
// overhead of a message equals that of sending 50 KB.
int64_t FlatLayout::TargetChunkElements(int64_t part_elements, DType dtype) const {
  constexpr int64_t kUsualChunks = 64;
  constexpr int64_t kMostChunks = 1024;
  constexpr int64_t kUsualLeastBytes = 128 << 10;
  constexpr int64_t kLeastBytes = 32 << 10;
  constexpr double kSeconds = 0.003;
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const int64_t usual = std::max(part_elements / kUsualChunks, kUsualLeastBytes / size);
  const double quick = kSeconds * least_bandwidth_ * 1e9 / 8 / static_cast<double>(size);
  if (quick >= static_cast<double>(usual)) return usual;
  return std::max({static_cast<int64_t>(quick), part_elements / kMostChunks, kLeastBytes / size});
}

std::vector<Chunk> FlatLayout::SplitIntoChunks(int64_t begin, int64_t end, size_t max_bytes) const {
  std::vector<Chunk> chunks;
  for (int64_t at = begin; at < end;) {
    const Extent& extent = extents_[ExtentAt(at)];
    const auto most = std::min<int64_t>(TargetChunkElements(end - begin, extent.dtype),
                                        max_bytes / SizeOf(PartialDType(op_, extent.dtype)));
    if (chunks.empty() || chunks.back().dtype != extent.dtype || chunks.back().elements == most) {
      chunks.push_back({at, 0, extent.dtype});
    }
    const int64_t taken =
        std::min({most - chunks.back().elements, extent.begin + extent.elements - at, end - at});
    chunks.back().elements += taken;
    at += taken;
  }
  return chunks;
}

}  // namespace rowfleet::collective
