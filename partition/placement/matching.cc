#include "partition/placement/matching.h"

#include <algorithm>
#include <cmath>

namespace rowfleet {

// Bottleneck matching. Senders are added one at a time, along the augmenting path whose slowest hop
// is least, found as in Prim's algorithm. All hops no slower than the slowest so far count as
// equal.
Pairing PairStages(const LinkCosts& costs, std::span<const int> from, std::span<const int> to) {
  constexpr int kNobody = -1;
  const int size = static_cast<int>(from.size());
  Pairing pairing;
  std::vector<int> sender_of(size, kNobody);
  std::vector<int> receiver_of(size, kNobody);
  std::vector<double> nearest;
  std::vector<int> nearest_sender(size);
  std::vector<char> reached;
  for (int newcomer = 0; newcomer < size; ++newcomer) {
    nearest.assign(size, HUGE_VAL);
    reached.assign(size, 0);
    int receiver = kNobody;
    for (int sender = newcomer; sender != kNobody; sender = sender_of[receiver]) {
      std::pair best(HUGE_VAL, true);  // Ties go to a free receiver, which ends the path.
      for (int i = 0; i < size; ++i) {
        if (reached[i] != 0) continue;
        if (const double hop = costs.Hop(from[sender], to[i]); hop < nearest[i]) {
          nearest[i] = hop;
          nearest_sender[i] = sender;
        }
        const std::pair rank(std::max(nearest[i], pairing.slowest), sender_of[i] != kNobody);
        if (rank < best) std::tie(best, receiver) = std::pair(rank, i);
      }
      reached[receiver] = 1;
      pairing.slowest = best.first;
    }
    while (receiver != kNobody) {
      const int sender = sender_of[receiver] = nearest_sender[receiver];
      std::swap(receiver, receiver_of[sender]);
    }
  }
  for (const int receiver : receiver_of) pairing.next.push_back(to[receiver]);
  return pairing;
}

}  // namespace rowfleet
