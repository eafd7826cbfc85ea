#pragma once

#include <span>
#include <vector>

#include "partition/placement/costs.h"

namespace rowfleet {

struct Pairing {
  std::vector<int> next;  // The device that follows each of the earlier stage's.
  double slowest = 0;
};

// The pairing of two stages whose slowest hop is least. It takes up to R^3 steps.
Pairing PairStages(const LinkCosts& costs, std::span<const int> from, std::span<const int> to);

}  // namespace rowfleet
