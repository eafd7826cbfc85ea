#include "server/storage/eviction_order.h"

#include <algorithm>
#include <utility>

#include "server/storage/key_usage.h"

namespace rowfleet {

EvictionOrder::Rank EvictionOrder::RankOf(const KeyRecord& record) {
  return record.is_free() ? Rank() : Rank{KeyUsage::ScoreOf(record.usage), record.key};
}

EvictionOrder::Siblings EvictionOrder::ChildrenOf(size_t level, size_t node) const {
  if (level > 0) return levels_[level - 1][node];
  Siblings ranks;
  std::transform(records_ + node * kChildren, records_ + (node + 1) * kChildren, ranks.begin(),
                 RankOf);
  return ranks;
}

void EvictionOrder::Grow(int64_t slots) {
  size_t nodes = (slots + kChildren - 1) / kChildren;
  for (std::deque<Siblings>& level : levels_) {
    nodes = (nodes + kChildren - 1) / kChildren;
    if (level.size() < nodes) level.resize(nodes);
  }
}

void EvictionOrder::Update(LocalRow slot, const KeyRecord& before) {
  Rank was = RankOf(before);
  Rank is = RankOf(records_[Raw(slot)]);
  size_t node = Raw(slot) / kChildren;
  for (size_t level = 0; level < kLevels && was != is; ++level, node /= kChildren) {
    Rank& lowest = levels_[level][node / kChildren][node % kChildren];
    if (is > lowest) {
      if (was != lowest) return;
      is = std::ranges::min(ChildrenOf(level, node));
    }
    was = std::exchange(lowest, is);
  }
}

LocalRow EvictionOrder::Victim() const {
  const Rank lowest = levels_.back()[0][0];
  size_t node = 0;
  for (size_t level = kLevels; level-- > 0;) {
    const Siblings children = ChildrenOf(level, node);
    node = node * kChildren + (std::ranges::find(children, lowest) - children.begin());
  }
  return LocalRow{static_cast<int64_t>(node)};
}

}  // namespace rowfleet
