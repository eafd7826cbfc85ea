// What KeyRecord::usage holds. Checkpoints store it, so its layout is part of their format.
//
// The upper 44 bits are the key's score, and the lowest score is evicted first. For LRU it is the
// tick of the key's last write. For LFU it is the number of writes, in 14 bits, and then 30 bits of
// that tick. In a table with no capacity it is 1. The lower 20 bits are the time of the last write,
// in 128ths of the ttl. That wraps around, but keys are swept long before it matters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "rowfleet/table_spec.h"

namespace rowfleet {

class KeyUsage {
 public:
  explicit KeyUsage(const KeyedOptions& options)
      : scores_(options.capacity.has_value()),
        counts_(scores_ && options.evict == Eviction::kLfu),
        unit_ms_(options.ttl.value_or(0) * 1000 / kUnitsInTtl) {}

  static uint64_t ScoreOf(uint64_t usage) { return usage >> kTimeBits; }

  // Whether a write changes the usage of a key that it finds.
  bool follows_writes() const { return scores_ || unit_ms_ > 0; }

  uint64_t TickOf(uint64_t usage) const { return ScoreOf(usage) & (counts_ ? kTickMask : ~0ULL); }

  // The time as the next two take it.
  uint64_t TimeAt(int64_t unix_ms) const {
    return unit_ms_ > 0 ? static_cast<int64_t>(static_cast<double>(unix_ms) / unit_ms_) & kTimeMask
                        : 0;
  }

  // `before` is 0 for a new key. A second write in the same tick changes nothing.
  uint64_t AfterWrite(uint64_t before, uint64_t tick, uint64_t time) const {
    uint64_t score = scores_ ? tick : 1;
    if (counts_) {
      if (before != 0 && TickOf(before) == (tick & kTickMask)) return before;
      const uint64_t writes = std::min((ScoreOf(before) >> kTickBits) + 1, kMostWrites);
      score = writes << kTickBits | (tick & kTickMask);
    }
    return score << kTimeBits | time;
  }

  // A time a little in the future, from another primary's clock, has not expired.
  static bool HasExpired(uint64_t usage, uint64_t time) {
    const uint64_t age = (time - usage) & kTimeMask;
    return age > kUnitsInTtl && age <= kTimeMask / 2;
  }

  uint64_t MadeYounger(uint64_t usage, int64_t by_ms) const {
    if (unit_ms_ == 0) return usage;
    const auto units = static_cast<uint64_t>(std::ceil(static_cast<double>(by_ms) / unit_ms_));
    return (usage & ~kTimeMask) | ((usage + units) & kTimeMask);
  }

 private:
  static constexpr int kTimeBits = 20;
  static constexpr uint64_t kTimeMask = (1 << kTimeBits) - 1;
  static constexpr uint64_t kUnitsInTtl = 128;
  static constexpr int kTickBits = 30;
  static constexpr uint64_t kTickMask = (1 << kTickBits) - 1;
  static constexpr uint64_t kMostWrites = (1 << 14) - 1;

  bool scores_;
  bool counts_;
  double unit_ms_;  // 0 without a ttl.
};

}  // namespace rowfleet
