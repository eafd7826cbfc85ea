#pragma once

#include <vector>

#include "partition/placement/costs.h"

namespace rowfleet {

// A layout that a search can change, price in about replicas + stages steps, and change back. Not
// thread-safe.
//
// The cost is made of maxima, so most changes do not affect it. The search therefore follows the
// *energy*, which mixes a power mean into each maximum. The energy falls with each slow link that
// is removed, and falls further when the remaining ones share a boundary between stages, which is
// how a maximum finally comes down.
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

  // Rate() prices the layout, including the changes since the last Keep() or Undo(). Each call of
  // Keep() or Undo() must follow a Rate().
  Score Rate();
  void Keep();
  void Undo();

  // The work done so far, in steps that take about equal time.
  int64_t work() const { return work_; }

 private:
  // Summarizes a stage's loads, or the hops that lead to it.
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

  // Saves a stage for Undo(). Call it before changing the stage.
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
