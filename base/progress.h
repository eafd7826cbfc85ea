#pragma once

#include <functional>

namespace rowfleet {

// Told, now and then, what fraction of some work is done.
using OnProgress = std::function<void(double)>;

}  // namespace rowfleet
