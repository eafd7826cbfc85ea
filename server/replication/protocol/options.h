#pragma once

#include <chrono>
#include <cstddef>

#include "base/time.h"

namespace rowfleet::replication {

// All copies of a partition have the same. Safety rests on `lease` and `drift` alone.
struct Options {
  Duration heartbeat{100};  // Tick() is called at least this often.
  Duration lease{500};
  Duration drift{100};  // What a follower waits past the lease, for clocks that run apart.
  Duration resend{500};
  Duration silence = std::chrono::seconds(3);  // After so long, a member is replaced.
  Duration lag = std::chrono::seconds(10);     // And a follower that is so far behind.

  size_t window_bytes = 32 << 20;  // Of entries that some copy has yet to apply.
  int min_copies = 1;
};

// Whether an entry is held to `window_bytes` and `min_copies`. Small ones, of which few are ever on
// their way, need not be.
enum class Limits { kApply, kWaived };

}  // namespace rowfleet::replication
