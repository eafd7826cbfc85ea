#include "partition/placement/moves.h"

#include <algorithm>

namespace rowfleet {
namespace {

// Returns a random number in [0, count), biased toward 0.
int LowNumber(SeededRandom& rng, int count) {
  return rng.Below(rng.Below(rng.Below(count) + 1) + 1);
}

}  // namespace

Moves::Moves(const LinkCosts& costs) : costs_(costs), nearest_(costs.devices()) {
  SeededRandom rng(0);
  std::vector<double> distances(costs.devices());
  for (int from = 0; from < costs.devices(); ++from) {
    for (int to = 0; to < costs.devices(); ++to) {
      distances[to] = costs.Hop(from, to) + costs.Exchange(from, to);
    }
    nearest_[from] = rng.Permutation(costs.devices());
    std::erase(nearest_[from], from);
    std::stable_sort(nearest_[from].begin(), nearest_[from].end(),
                     [&](int a, int b) { return distances[a] < distances[b]; });
  }
}

Seats Moves::Start(SeededRandom& rng) const {
  std::vector<bool> taken(costs_.devices());
  std::vector<int> tour = {rng.Below(costs_.devices())};
  while (std::ssize(tour) < costs_.devices()) {
    taken[tour.back()] = true;
    tour.push_back(
        *std::ranges::find_if(nearest_[tour.back()], [&](int to) { return !taken[to]; }));
  }
  const int stages = costs_.stages();
  const int depth = std::array{1, stages, stages, 1 + rng.Below(stages)}[rng.Below(4)];
  Seats seats = tour;
  auto next = tour.begin();
  for (int first = 0; first < stages; first += depth) {
    for (int lane = 0; lane < costs_.replicas(); ++lane) {
      for (int stage = first; stage < std::min(first + depth, stages); ++stage) {
        seats[stage * costs_.replicas() + lane] = *next++;
      }
    }
  }
  return seats;
}

void Moves::Change(Grid& grid, SeededRandom& rng) const {
  const int stages = costs_.stages();
  const int replicas = costs_.replicas();
  const int stage = rng.Below(stages);
  const int lane = rng.Below(replicas);
  const int seat = stage * replicas + lane;
  const int kind = rng.Below(100);
  if (kind < 30 || stages == 1) return grid.Swap(seat, rng.Below(costs_.devices()));
  if (kind < 70) return BringNear(grid, seat, rng);
  if (kind < 80) return SwapRuns(grid, seat, rng);
  // A run of stages, which often reaches an end of the pipeline.
  const bool upward = rng.Below(2) == 0;
  const int room = upward ? stage : stages - 1 - stage;
  const int length = rng.Below(3) == 0 ? room : std::min(room, 1 + LowNumber(rng, stages));
  const int first = upward ? stage - length : stage;
  const int last = first + length;
  if (kind < 92 && replicas > 1) return grid.SwapLanes(lane, rng.Below(replicas), first, last);
  Reverse(grid, lane, first, last);
  if (rng.Below(2) == 0) {  // Two more reversals turn the change into a rotation.
    const int cut = first + rng.Below(length + 1);
    Reverse(grid, lane, first, cut);
    Reverse(grid, lane, cut + 1, last);
  }
}

// Gives the seat to a device that is near one of its neighbours, in the pipeline or in the stage.
void Moves::BringNear(Grid& grid, int seat, SeededRandom& rng) const {
  const int replicas = costs_.replicas();
  int neighbour = rng.Below(2) == 0 ? seat - replicas : seat + replicas;
  if (neighbour < 0 || neighbour >= costs_.seats() || rng.Below(4) == 0) {
    neighbour = seat - seat % replicas + rng.Below(replicas);
  }
  const std::vector<int>& others = nearest_[grid.seats()[neighbour]];
  grid.Swap(seat, grid.SeatOf(others[LowNumber(rng, static_cast<int>(others.size()))]));
}

void Moves::Reverse(Grid& grid, int lane, int first, int last) const {
  for (; first < last; ++first, --last) {
    grid.Swap(first * costs_.replicas() + lane, last * costs_.replicas() + lane);
  }
}

// Exchanges a run of one pipeline, from `seat` on, with one of any other, in either direction.
void Moves::SwapRuns(Grid& grid, int seat, SeededRandom& rng) const {
  const int down = costs_.replicas();
  const int step = rng.Below(2) == 0 ? down : -down;
  int other = rng.Below(costs_.seats());
  for (int left = 2 + LowNumber(rng, costs_.stages());
       left > 0 && other >= 0 && std::max(seat, other) < costs_.seats(); --left) {
    grid.Swap(seat, other);
    seat += down;
    other += step;
  }
}

}  // namespace rowfleet
