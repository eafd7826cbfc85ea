#pragma once

#include <vector>

#include "partition/placement/costs.h"

namespace rowfleet {

// A layout that a search changes, prices in about R + S steps, and may change back.
//
// The cost is made of maxima, so most changes leave it as it is. Its *energy* has a power mean
// mixed into each maximum. That falls as each slow link goes, and falls further when those that are
// left share a boundary, which is how a maximum comes down in the end.
class Grid {
 public:
  struct Score {
    double cost = 0;
    double energy = 0;
  };

  // `seats` has every device. `softness` is the power means' weight, from 0 to 1.
  Grid(const LinkCosts& costs, Seats seats, double softness);

  const Seats& seats() const { return seats_; }
  int SeatOf(int device) const { return seat_of_[device]; }

  // Exchanges the devices of two seats.
  void Swap(int a, int b);

  // Exchanges two pipelines' devices in the stages from `first` to `last`.
  void SwapLanes(int a, int b, int first, int last);

  // With the changes since the last Keep() or Undo(), each of which must follow a Rate().
  Score Rate();
  void Keep();
  void Undo();

  // Counts steps of about equal time.
  int64_t work() const { return work_; }

 private:
  // Of a stage's loads, or of the hops that lead to it.
  struct Spread {
    void Add(double seconds) {
      highest = seconds > highest ? seconds : highest;
      fourth_powers += seconds * seconds * (seconds * seconds);
    }

    double highest = 0;
    double fourth_powers = 0;
  };

  struct Stage {
    Spread loads;
    double slowest_hop = 0;
    double mean_hop = 0;
    bool saved = false;
    bool has_new_loads = true;
    bool has_new_hops = true;
  };

  // Call it before a stage changes.
  Stage& Touch(int stage);
  void TouchHops(int stage);
  void Seat(int seat, int device);
  void Refresh(int stage);

  const LinkCosts& costs_;
  const int replicas_;
  const double softness_;
  Seats seats_;
  std::vector<int> seat_of_;
  std::vector<double> loads_;  // By seat.
  std::vector<Stage> stages_;
  int64_t work_ = 0;

  // How to undo: the stages that were touched, as they were, and the swaps.
  std::vector<std::pair<int, Stage>> saved_stages_;
  std::vector<double> saved_loads_;
  std::vector<std::pair<int, int>> swaps_;
};

}  // namespace rowfleet
