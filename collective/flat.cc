#include "collective/flat.h"

#include <algorithm>
#include <numeric>

#include "collective/fold.h"
#include "collective/terms.h"

namespace rowfleet::collective {

Flat::Flat(const v1::Terms& terms, const Lineup& lineup) : op_(terms.op()) {
  for (const v1::GroupNode& node : lineup.proto().nodes()) {
    if (node.bandwidth() > 0) least_bandwidth_ = std::min(least_bandwidth_, node.bandwidth());
  }
  const auto add_all = [&](PeerId peer, int64_t blocks) {
    for (int index = 0; index < terms.tensors_size(); ++index) {
      const v1::Terms::Tensor& tensor = terms.tensors(index);
      const int64_t whole = std::accumulate(tensor.shape().begin(), tensor.shape().end(),
                                            uint64_t{1}, std::multiplies<>());
      strands_.push_back({elements_, whole / blocks, DTypeOf(tensor), index, peer});
      elements_ += strands_.back().elements;
      bytes_ += strands_.back().bytes();
    }
  };
  if (!HasBlocks(terms)) {
    add_all(0, 1);
    return;
  }
  for (const v1::GroupNode& node : lineup.proto().nodes()) {
    for (const PeerId peer : node.peers()) add_all(peer, std::ssize(lineup.peers()));
  }
}

size_t Flat::StrandAt(int64_t element) const {
  return std::ranges::upper_bound(strands_, element, {}, &Strand::begin) - strands_.begin() - 1;
}

// The last chunk's way back is not overlapped, so it must be a small part of the stretch, and quick
// on a slow link. On a fast one each message costs as much as 50 KB more.
int64_t Flat::WantedElements(int64_t stretch, DType dtype) const {
  constexpr int64_t kUsualChunks = 64;
  constexpr int64_t kMostChunks = 1024;
  constexpr int64_t kUsualLeastBytes = 128 << 10;
  constexpr int64_t kLeastBytes = 32 << 10;
  constexpr double kSeconds = 0.003;
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const int64_t usual = std::max(stretch / kUsualChunks, kUsualLeastBytes / size);
  const double quick = kSeconds * least_bandwidth_ * 1e9 / 8 / static_cast<double>(size);
  if (quick >= static_cast<double>(usual)) return usual;
  return std::max({static_cast<int64_t>(quick), stretch / kMostChunks, kLeastBytes / size});
}

std::vector<Chunk> Flat::Cut(int64_t begin, int64_t end, size_t max_bytes) const {
  std::vector<Chunk> chunks;
  for (int64_t at = begin; at < end;) {
    const Strand& strand = strands_[StrandAt(at)];
    const auto most = std::min<int64_t>(WantedElements(end - begin, strand.dtype),
                                        max_bytes / SizeOf(PartialDType(op_, strand.dtype)));
    if (chunks.empty() || chunks.back().dtype != strand.dtype || chunks.back().elements == most) {
      chunks.push_back({at, 0, strand.dtype});
    }
    const int64_t taken =
        std::min({most - chunks.back().elements, strand.begin + strand.elements - at, end - at});
    chunks.back().elements += taken;
    at += taken;
  }
  return chunks;
}

}  // namespace rowfleet::collective
