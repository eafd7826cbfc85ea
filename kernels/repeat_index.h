#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/ids.h"

namespace rowfleet {

// Links each id in a list to its next occurrence. An index that is built again reuses its memory.
class RepeatIndex {
 public:
  static constexpr Position kEnd = std::numeric_limits<Position>::max();

  // `ids` has fewer than kEnd elements. With a `first`, only the ids from there on are linked,
  // among themselves, and the links that were built for those before it stay.
  template <typename Id>
  void Build(std::span<const Id> ids, size_t first = 0) {
    // A run of one id needs one slot, however long it is.
    size_t runs = 1;
    for (size_t i = first + 1; i < ids.size(); ++i) runs += ids[i] != ids[i - 1] ? 1 : 0;
    const int bits = static_cast<int>(std::bit_width(runs)) + 1;
    const size_t mask = (size_t{1} << bits) - 1;
    slots_.assign(mask + 1, kEnd);
    next_.resize(ids.size());
    is_repeat_.resize(first);
    is_repeat_.resize(ids.size());
    if (first == 0) repeats_ = 0;
    // Backwards, so that a slot always holds the earliest occurrence seen so far.
    for (auto i = static_cast<Position>(ids.size()); i-- > first;) {
      size_t slot = Scramble(static_cast<uint64_t>(ids[i])) >> (64 - bits);
      while (slots_[slot] != kEnd && ids[slots_[slot]] != ids[i]) slot = (slot + 1) & mask;
      next_[i] = slots_[slot];
      slots_[slot] = i;
      if (next_[i] != kEnd) {
        is_repeat_[next_[i]] = 1;
        ++repeats_;
      }
    }
  }

  // How many of the ids have occurred before.
  size_t repeats() const { return repeats_; }
  bool IsRepeat(size_t position) const { return is_repeat_[position] != 0; }
  Position Next(size_t position) const { return next_[position]; }

 private:
  static uint64_t Scramble(uint64_t id) {
    id *= 0x9e3779b97f4a7c15U;
    return (id ^ id >> 32) * 0xd6e8feb86659fd93U;
  }

  std::vector<Position> slots_;
  std::vector<Position> next_;
  std::vector<uint8_t> is_repeat_;
  size_t repeats_ = 0;
};

}  // namespace rowfleet
