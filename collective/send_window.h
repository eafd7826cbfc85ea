#pragma once

#include <algorithm>
#include <cstddef>

#include "base/time.h"

namespace rowfleet::collective {

// How many chunks each flow of a link may have on their way. Pure logic.
//
// It is twice as many as keep the link busy. More would wait in some queue, where they leave the
// cache, and let one flow run ahead of the others that share a slow node's link, which is then idle
// one way at the end of the round.
class SendWindow {
 public:
  static constexpr size_t kMinChunks = 8;
  static constexpr size_t kMaxChunks = 64;

  size_t chunks() const { return chunks_; }

  // A receipt has come after `delay`, for a chunk that made so many on their way.
  void Record(Clock::duration delay, size_t in_flight) {
    least_delay_ = std::min(least_delay_, delay);
    if (2 * in_flight < chunks_) return;  // That says nothing of the link.
    // Of their time, all but the least delay was spent in queues.
    const bool is_short = 2 * in_flight * least_delay_ > chunks_ * delay;
    chunks_ = std::clamp(is_short ? chunks_ + 1 : chunks_ - 1, kMinChunks, kMaxChunks);
  }

 private:
  size_t chunks_ = kMinChunks;
  Clock::duration least_delay_ = Clock::duration::max();
};

}  // namespace rowfleet::collective
