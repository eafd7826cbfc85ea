// The allowed ranges of a link's delay and bandwidth, which keep every cost finite.
#pragma once

#include "base/status.h"

namespace rowfleet {

inline absl::Status CheckDelay(double ms) {
  if (ms >= 0 && ms <= 1e9) return absl::OkStatus();
  return InvalidArgument("the delay is ", ms, " ms, outside [0, 1e9]");
}

inline absl::Status CheckBandwidth(double gbps) {
  if (gbps >= 1e-9 && gbps <= 1e12) return absl::OkStatus();
  return InvalidArgument("the bandwidth is ", gbps, " Gbit/s, outside [1e-9, 1e12]",
                         gbps == 0 ? "; give a link that is missing a tiny one" : "");
}

}  // namespace rowfleet
