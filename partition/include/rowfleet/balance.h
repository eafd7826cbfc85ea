// Sizing the parts of a butterfly all-reduce for peers of unequal bandwidth. See docs/planning.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

// A peer's bandwidth, in any unit that all peers share. nullopt means unknown, and 0 means that the
// peer cannot accept connections.
using Bandwidth = std::optional<double>;

struct Balance {
  std::vector<int64_t> parts;      // The elements that each peer aggregates. They sum to the size.
  std::vector<double> bandwidths;  // The bandwidths used, with unknown ones filled in.
  double cost = 0;                 // AllReduceCost(parts, bandwidths).
};

// Returns the parts of least cost. A peer whose part would have fewer than `min_size` elements gets
// none, unless that is true of all peers.
absl::StatusOr<Balance> BalanceParts(int64_t size, std::span<const Bandwidth> bandwidths,
                                     int64_t min_size = 0);

// Returns the elements that the slowest peer moves each way, divided by its bandwidth. The two
// spans must have the same size.
double AllReduceCost(std::span<const int64_t> parts, std::span<const double> bandwidths);

}  // namespace rowfleet
