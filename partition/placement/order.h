#pragma once

#include "partition/placement/costs.h"

namespace rowfleet {

// Puts the stages in their cheapest order and pairing, and leaves spare devices where they are. The
// order is exact for up to `most_exact` stages, which takes 2^S S^2 steps for S stages.
void Reorder(const LinkCosts& costs, int most_exact, Seats& seats);

}  // namespace rowfleet
