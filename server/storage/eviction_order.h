// EvictionOrder knows which key of a table is to be evicted next: that with the lowest score, and
// of those the lowest key. It is a tournament tree with 16 children to a node, whose leaves are the
// records themselves, so it takes about a byte for each key. Not thread-safe.
//
// Invariant: the victim depends only on the records, and not on their slots or their history. So
// every copy chooses the same, and so does a table that has been restored.
#pragma once

#include <array>
#include <compare>
#include <deque>
#include <limits>

#include "kernels/key_index.h"

namespace rowfleet {

class EvictionOrder {
 public:
  // The records are all free, must outlive this object, and can be read in aligned groups of 16.
  explicit EvictionOrder(const KeyRecord* records) : records_(records) {}

  // Makes room for this many slots.
  void Grow(int64_t slots);

  // Call this after each change of a record. Several free slots may get their keys first.
  void Update(LocalRow slot, const KeyRecord& before);

  // Asks for the memory that Update() will look at first.
  void Prefetch(LocalRow slot) const {
    const size_t node = Raw(slot) / kChildren;
    __builtin_prefetch(&levels_[0][node / kChildren][node % kChildren]);
  }

  // Some slot must have a key.
  LocalRow Victim() const;

 private:
  static constexpr size_t kChildren = 16;
  static constexpr size_t kLevels = 8;

  struct Rank {
    friend auto operator<=>(const Rank&, const Rank&) = default;

    uint64_t score = std::numeric_limits<uint64_t>::max();  // This is a free slot's.
    int64_t key = 0;
  };
  using Siblings = std::array<Rank, kChildren>;

  static Rank RankOf(const KeyRecord& record);
  Siblings ChildrenOf(size_t level, size_t node) const;

  const KeyRecord* const records_;
  // Each node is the lowest of its children. Those of level 0 are records, and the last level has
  // only the root. A deque grows without copying.
  std::array<std::deque<Siblings>, kLevels> levels_;
};

}  // namespace rowfleet
