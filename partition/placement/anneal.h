#pragma once

#include "base/time.h"
#include "partition/placement/moves.h"

namespace rowfleet {

// One run of simulated annealing.
struct Annealing {
  struct Outcome {
    Seats seats;  // The cheapest layout that the run saw, in its best order.
    double cost = 0;
    int64_t tried = 0;
  };

  Outcome Run(Seats seats, SeededRandom& rng) const;

  const LinkCosts& costs;
  const Moves& moves;
  int64_t work;   // The run's budget, in the units of Grid::work().
  Time deadline;  // If the deadline is near, the run cools faster.
};

}  // namespace rowfleet
