#pragma once

#include <span>
#include <vector>

#include "partition/placement/costs.h"

namespace rowfleet {

struct Pairing {
  std::vector<int> next;  // For each device of the earlier stage, the device that follows it.
  double slowest = 0;
};

// Pairs the devices of two stages so that the slowest hop is least, in up to replicas^3 steps.
Pairing PairStages(const LinkCosts& costs, std::span<const int> from, std::span<const int> to);

}  // namespace rowfleet
