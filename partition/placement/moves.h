#pragma once

#include <vector>

#include "partition/placement/grid.h"
#include "partition/seeded_random.h"

namespace rowfleet {

// Generates a search's starting layouts and its random changes. Both favour cheap links, and so
// find regions and machines without being told of them. Immutable.
class Moves {
 public:
  // `costs` must outlive this object.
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
