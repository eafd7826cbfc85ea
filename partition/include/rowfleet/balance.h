// Sizing the parts of a butterfly all-reduce for peers of unequal bandwidth. See docs/planning.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

// In any one unit. Nothing means unknown, and 0 a peer that cannot accept connections.
using Bandwidth = std::optional<double>;

struct Balance {
  std::vector<int64_t> parts;      // The elements that each peer aggregates. They sum to the size.
  std::vector<double> bandwidths;  // As they were taken, with the unknown ones filled in.
  double cost = 0;                 // AllReduceCost() of the two.
};

// The parts of least cost. A peer gets none rather than fewer than `min_size` elements, unless all
// would.
absl::StatusOr<Balance> BalanceParts(int64_t size, std::span<const Bandwidth> bandwidths,
                                     int64_t min_size = 0);

// The elements that the slowest peer moves each way, over its bandwidth. The spans are of one size.
double AllReduceCost(std::span<const int64_t> parts, std::span<const double> bandwidths);

}  // namespace rowfleet
