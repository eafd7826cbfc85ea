#pragma once

#include <functional>

namespace rowfleet {

// A callback that long work calls now and then with the fraction that is done.
using OnProgress = std::function<void(double)>;

}  // namespace rowfleet
