// Time on the monotonic clock, which all processes of a host share.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <string>

#include "base/text.h"

namespace rowfleet {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;
using Time = Clock::time_point;

// Longer waits are cut to this, so that a caller's Duration::max() overflows nothing.
inline constexpr Duration kLongestWait = std::chrono::hours(24 * 365);

inline Time After(Duration wait) { return Clock::now() + std::min(wait, kLongestWait); }

// The clock for leases. Unlike Clock it keeps running while the host is suspended, so never compare
// times from the two.
inline Time LeaseTime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Time(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

// The calendar time, which may jump, and which differs a little between hosts.
inline int64_t UnixMillis() {
  return std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

inline double ToSeconds(Clock::duration span) {
  return std::chrono::duration<double>(span).count();
}

inline std::string FormatDuration(Duration span) {
  return Cat(ToSeconds(std::min(span, kLongestWait)), " s");
}

}  // namespace rowfleet
