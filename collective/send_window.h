#pragma once

#include <algorithm>
#include <cstddef>

#include "base/time.h"

namespace rowfleet::collective {

// Flow control: how many unacked chunks each flow of a link may have in flight. Pure logic.
//
// The window tends to twice the number that keeps the link busy. More chunks would wait in some
// queue, where they fall out of the cache. They would also let one flow run ahead of the others
// that share a slow node's link, which would then be idle in one direction at the end of the round.
class SendWindow {
 public:
  static constexpr size_t kMinChunks = 8;
  static constexpr size_t kMaxChunks = 64;

  size_t chunks() const { return chunks_; }

  // Records an ack that arrived `delay` after its chunk was sent. `in_flight` is how many chunks of
  // the flow were unacked at that sending, the chunk itself included.
  void Record(Clock::duration delay, size_t in_flight) {
    least_delay_ = std::min(least_delay_, delay);
    if (2 * in_flight < chunks_) return;  // A mostly empty window says nothing about the link.
    // Any delay beyond the least that has been seen was spent in queues.
    const bool is_short = 2 * in_flight * least_delay_ > chunks_ * delay;
    chunks_ = std::clamp(is_short ? chunks_ + 1 : chunks_ - 1, kMinChunks, kMaxChunks);
  }

 private:
  size_t chunks_ = kMinChunks;
  Clock::duration least_delay_ = Clock::duration::max();
};

}  // namespace rowfleet::collective
