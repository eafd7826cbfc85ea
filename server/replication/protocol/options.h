#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "base/time.h"

namespace rowfleet::replication {

// None of these affects safety, so the copies of a partition need not have the same.
struct Options {
  // How long a follower may apply nothing before writes stop waiting for one that is not in the
  // view, and how long a primary waits for its log to drain before a handover.
  Duration stall() const { return silence / 3; }

  Duration heartbeat{100};  // Tick() is called at least this often.
  Duration lease{150};      // The shortest that a primary asks for. A slow link gets longer ones.
  Duration resend{500};
  Duration silence = std::chrono::seconds(3);  // A member that is silent so long is replaced.
  Duration lag = std::chrono::seconds(10);     // A backup that is so far behind is removed.
  // How long the log is kept for a backup that was removed for its silence.
  Duration absence = std::chrono::seconds(60);

  size_t window_bytes = 32 << 20;  // The limit on entries that some member has yet to apply.
  size_t tail_bytes = 256 << 20;   // What is kept beyond that for a follower outside the view.
  int min_copies = 1;

  // The server that the primary moves back to, once it has been in the view for `rebalance_after`.
  std::optional<int> preferred_server = {};
  Duration rebalance_after = std::chrono::seconds(1);
};

// Whether an entry is subject to `window_bytes` and `min_copies`. The limits may be waived for
// small entries of which few are ever in flight.
enum class Limits { kApply, kWaived };

}  // namespace rowfleet::replication
