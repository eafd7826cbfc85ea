#pragma once

#include <chrono>
#include <cstddef>

#include "base/time.h"

namespace rowfleet::replication {

// All copies of a partition must have the same options. Only `lease` and `drift` affect safety.
struct Options {
  Duration heartbeat{100};  // Tick() is called at least this often.
  Duration lease{500};
  Duration drift{100};  // What a follower waits past the lease, for clocks that run apart.
  Duration resend{500};
  Duration silence = std::chrono::seconds(3);  // A member that is silent so long is replaced.
  Duration lag = std::chrono::seconds(10);     // A follower that is so far behind is removed.

  size_t window_bytes = 32 << 20;  // The limit on entries that some copy has yet to apply.
  int min_copies = 1;
};

// Whether an entry is subject to `window_bytes` and `min_copies`. The limits may be waived for
// small entries of which few are ever in flight.
enum class Limits { kApply, kWaived };

}  // namespace rowfleet::replication
