#include "partition/placement/anneal.h"

#include <algorithm>
#include <cmath>

#include "partition/placement/order.h"

namespace rowfleet {
namespace {

constexpr int kPhases = 32;
constexpr int kMostStagesOrderedInARun = 10;

// Returns the median size of the change in energy over a sample of moves.
double TypicalRise(Grid grid, const Moves& moves, SeededRandom& rng) {
  const double energy = grid.Rate().energy;
  std::vector<double> rises;
  for (int sample = 0; sample < 64; ++sample) {
    moves.Change(grid, rng);
    const double rise = std::abs(grid.Rate().energy - energy);
    if (rise > 1e-9 * energy) rises.push_back(rise);
    grid.Undo();
  }
  std::sort(rises.begin(), rises.end());
  return rises.empty() ? 1e-3 * energy : rises[rises.size() / 2];
}

}  // namespace

Annealing::Outcome Annealing::Run(Seats seats, SeededRandom& rng) const {
  // No one schedule suits all networks, so each run draws its own.
  const double first_softness = rng.Below(4) == 0 ? rng.Fraction() : 1;
  const double rise = TypicalRise({costs, seats, first_softness}, moves, rng);
  const double hottest = rise * 0.3 * std::pow(0.015, rng.Fraction());
  const double coldest = std::min(hottest / 8, rise / 1000);

  Outcome best{seats, costs.Price(seats).cost()};
  const Time start = Clock::now();
  for (int phase = 0; phase < kPhases; ++phase) {
    const double done = phase / (kPhases - 1.0);
    const double temperature = hottest * std::pow(coldest / hottest, done);
    const Time phase_end = start + (deadline - start) / kPhases * (phase + 1);
    // In the second half the energy turns into the cost. A new grid also sheds rounding errors.
    Grid grid(costs, seats, first_softness * std::min(1.0, 2.1 - 2 * done));
    double energy = grid.Rate().energy;
    while (grid.work() < work / kPhases && (best.tried % 64 != 0 || Clock::now() < phase_end)) {
      ++best.tried;
      moves.Change(grid, rng);
      const Grid::Score score = grid.Rate();
      if (score.cost < best.cost * (1 - 1e-12)) {
        best.seats = grid.seats();
        best.cost = score.cost;
      }
      const double steps_up = (score.energy - energy) / temperature;
      if (score.energy > energy && !(steps_up < 16 && rng.Fraction() < std::exp(-steps_up))) {
        grid.Undo();
        continue;
      }
      grid.Keep();
      energy = score.energy;
    }
    seats = grid.seats();
    if (Clock::now() >= deadline) break;
  }
  Reorder(costs, kMostStagesOrderedInARun, best.seats);
  best.cost = costs.Price(best.seats).cost();
  return best;
}

}  // namespace rowfleet
