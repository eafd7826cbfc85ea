#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/random.h"
#include "net/wire/buffer_pool.h"

namespace rowfleet {

// Maps keys from 0 up to positions, by linear probing. A batch looks up about a million keys, each
// a miss of the cache. Abseil's map would miss twice and fault its memory in anew for each batch,
// which together took half of the time of sampling.
class PositionMap {
 public:
  // `buffers` must outlive this object.
  explicit PositionMap(BufferPool& buffers) : buffers_(&buffers) {}

  // Makes room for so many keys in all. Call it before any other method.
  void Reserve(size_t keys) {
    if (keys + keys / 4 < slots_.size()) return;
    const size_t count = std::max(keys + keys / 4 + 16, 2 * slots_.size());
    const Buffer old_memory = std::exchange(memory_, buffers_->Take(count * sizeof(Slot)));
    const std::span<const Slot> old =
        std::exchange(slots_, {reinterpret_cast<Slot*>(memory_.data()), count});
    std::ranges::fill(slots_, Slot{kEmpty, kEmpty});
    for (const Slot& slot : old) {
      if (slot.key != kEmpty) SlotOf(slot.key) = slot;
    }
  }

  // Returns the key's position, which becomes `if_new` if it has none.
  int64_t FindOrAdd(int64_t key, int64_t if_new) {
    Slot& slot = SlotOf(key);
    if (slot.key == kEmpty) slot = {key, if_new};
    return slot.position;
  }

  bool Contains(int64_t key) const { return SlotOf(key).key == key; }

  void Prefetch(int64_t key) const { __builtin_prefetch(&slots_[HomeOf(key)], 0, 2); }

 private:
  static constexpr int64_t kEmpty = -1;

  struct Slot {
    int64_t key;
    int64_t position;
  };

  size_t HomeOf(int64_t key) const {
    return RandomBelow(key * 0x9e3779b97f4a7c15U, std::ssize(slots_));
  }

  Slot& SlotOf(int64_t key) const {
    size_t at = HomeOf(key);
    while (slots_[at].key != key && slots_[at].key != kEmpty)
      at = at + 1 == slots_.size() ? 0 : at + 1;
    return slots_[at];
  }

  BufferPool* buffers_;
  Buffer memory_;
  std::span<Slot> slots_;
};

}  // namespace rowfleet
