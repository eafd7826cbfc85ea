#pragma once

#include <vector>

#include "partition/placement/grid.h"
#include "partition/seeded_random.h"

namespace rowfleet {

// Where a search may start, and the steps that it may take. Both follow the cheap links, and so
// find regions and machines without being told of them. Immutable.
class Moves {
 public:
  // `costs` outlives it.
  explicit Moves(const LinkCosts& costs);

  // Walks from each device to the nearest that is left, and lays that tour out along the pipelines,
  // across the stages, or in blocks of a few stages.
  Seats Start(SeededRandom& rng) const;

  void Change(Grid& grid, SeededRandom& rng) const;

 private:
  void BringNear(Grid& grid, int seat, SeededRandom& rng) const;
  void Reverse(Grid& grid, int lane, int first, int last) const;
  void SwapRuns(Grid& grid, int seat, SeededRandom& rng) const;

  const LinkCosts& costs_;
  std::vector<std::vector<int>> nearest_;  // For each device, all the others, the nearest first.
};

}  // namespace rowfleet
