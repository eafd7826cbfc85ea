#include "partition/placement/order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "partition/placement/matching.h"

namespace rowfleet {
namespace {

using Distances = std::vector<std::vector<double>>;  // [from][to]

// Held and Karp's algorithm.
std::vector<int> ExactPath(const Distances& distances) {
  const size_t size = distances.size();
  // The cheapest path through a set that starts at one of its members: [set, first].
  std::vector<double> cheapest(size << size, HUGE_VAL);
  const auto best_after = [&](const std::vector<double>& steps, size_t set) {
    std::pair best(set == 0 ? 0 : HUGE_VAL, 0);
    for (size_t next = 0; next < size; ++next) {
      const double cost = steps[next] + cheapest[set * size + next];
      if (cost < best.first) best = {cost, next};
    }
    return best;
  };
  const size_t all = (size_t{1} << size) - 1;
  for (size_t set = 1; set <= all; ++set) {
    for (size_t first = 0; first < size; ++first) {
      if ((set >> first & 1) == 0) continue;
      cheapest[set * size + first] = best_after(distances[first], set ^ size_t{1} << first).first;
    }
  }
  std::vector<int> path;
  const std::vector<double> free_start(size);
  for (size_t set = all; set != 0; set ^= size_t{1} << path.back()) {
    path.push_back(best_after(path.empty() ? free_start : distances[path.back()], set).second);
  }
  return path;
}

// Reverses a run of the path, or moves a short one, wherever that lowers the cost. Returns false if
// nothing did.
bool ImprovePath(const Distances& distances, std::vector<int>& path) {
  constexpr int kLongestMoved = 3;
  const int size = static_cast<int>(path.size());
  // The distance between two places in the path. Stepping past either end costs nothing.
  const auto step = [&](int from, int to) {
    return from < 0 || to >= size ? 0 : distances[path[from]][path[to]];
  };
  const auto pays = [](double after, double before) { return after < before * (1 - 1e-9); };
  const auto at = [&](int place) { return path.begin() + place; };
  bool improved = false;
  for (int first = 0; first < size; ++first) {
    double forward = 0;
    double backward = 0;
    for (int last = first + 1; last < size; ++last) {
      forward += step(last - 1, last);
      backward += step(last, last - 1);
      const double ends = step(first - 1, first) + step(last, last + 1);
      bool changed = pays(step(first - 1, last) + backward + step(first, last + 1), ends + forward);
      if (changed) std::reverse(at(first), at(last + 1));
      for (int cut = first + 1; cut <= last && !changed; ++cut) {
        if (cut > first + kLongestMoved) cut = std::max(cut, last + 1 - kLongestMoved);
        changed = pays(step(first - 1, cut) + step(last, first) + step(cut - 1, last + 1),
                       ends + step(cut - 1, cut));
        if (changed) std::rotate(at(first), at(cut), at(last + 1));
      }
      improved |= changed;
      if (changed) break;
    }
  }
  return improved;
}

}  // namespace

void Reorder(const LinkCosts& costs, int most_exact, Seats& seats) {
  const int stages = costs.stages();
  const Seats given = seats;
  Distances distances(stages, std::vector<double>(stages));
  for (int from = 0; from < stages; ++from) {
    for (int to = 0; to < stages; ++to) {
      if (from == to) continue;
      distances[from][to] =
          PairStages(costs, costs.StageOf(given, from), costs.StageOf(given, to)).slowest;
    }
  }
  std::vector<int> path(stages);
  std::iota(path.begin(), path.end(), 0);
  if (stages <= most_exact) path = ExactPath(distances);
  while (ImprovePath(distances, path)) {
  }
  std::ranges::copy(costs.StageOf(given, path[0]), seats.begin());
  for (int stage = 1; stage < stages; ++stage) {
    const Pairing pairing =
        PairStages(costs, costs.StageOf(seats, stage - 1), costs.StageOf(given, path[stage]));
    std::ranges::copy(pairing.next, seats.begin() + stage * costs.replicas());
  }
}

}  // namespace rowfleet
