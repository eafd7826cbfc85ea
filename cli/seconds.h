#pragma once

#include <cmath>

#include "base/time.h"

namespace rowfleet {

// For a flag that is given in seconds.
inline Duration FromSeconds(double seconds) { return Duration(std::llround(seconds * 1000)); }

}  // namespace rowfleet
