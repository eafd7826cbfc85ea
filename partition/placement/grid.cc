#include "partition/placement/grid.h"

#include <algorithm>
#include <cmath>

namespace rowfleet {
namespace {

double PowerMean(double fourth_powers, int count) {
  return std::sqrt(std::sqrt(fourth_powers / count));
}

}  // namespace

Grid::Grid(const LinkCosts& costs, Seats seats, double softness)
    : costs_(costs),
      replicas_(costs.replicas()),
      softness_(softness),
      seats_(std::move(seats)),
      seat_of_(seats_.size()),
      loads_(costs.seats()),
      stages_(costs.stages()),
      saved_loads_(costs.seats()) {
  for (int seat = 0; seat < costs.devices(); ++seat) seat_of_[seats_[seat]] = seat;
  for (int seat = 0; seat < costs.seats(); ++seat) {
    loads_[seat] = costs.Load(seats_[seat], costs.StageOf(seats_, seat / replicas_));
  }
  for (int stage = 0; stage < costs.stages(); ++stage) Refresh(stage);
}

Grid::Stage& Grid::Touch(int stage) {
  Stage& own = stages_[stage];
  if (own.saved) return own;
  saved_stages_.emplace_back(stage, own);
  std::copy_n(&loads_[stage * replicas_], replicas_, &saved_loads_[stage * replicas_]);
  own.saved = true;
  work_ += 8 + replicas_ / 4;
  return own;
}

void Grid::TouchHops(int stage) {
  if (stage < costs_.stages()) Touch(stage).has_new_hops = true;
}

void Grid::Seat(int seat, int device) {
  const int old = std::exchange(seats_[seat], device);
  seat_of_[device] = seat;
  if (seat >= costs_.seats()) return;
  const int stage = seat / replicas_;
  Touch(stage).has_new_loads = true;
  TouchHops(stage);
  TouchHops(stage + 1);
  const double* gained = costs_.ExchangesWith(device);
  const double* lost = costs_.ExchangesWith(old);
  double load = 0;
  for (int other = stage * replicas_; other < (stage + 1) * replicas_; ++other) {
    loads_[other] += gained[seats_[other]] - lost[seats_[other]];
    load += costs_.Exchange(device, seats_[other]);
  }
  loads_[seat] = load;
  work_ += 8 + replicas_;
}

void Grid::Swap(int a, int b) {
  swaps_.emplace_back(a, b);
  const int first = seats_[a];
  Seat(a, seats_[b]);
  Seat(b, first);
}

void Grid::SwapLanes(int a, int b, int first, int last) {
  // The stages keep their devices, so no load changes, and only the hops at the two ends do.
  TouchHops(first);
  TouchHops(last + 1);
  for (int stage = first; stage <= last; ++stage) {
    Touch(stage);
    const auto [one, other] = swaps_.emplace_back(stage * replicas_ + a, stage * replicas_ + b);
    std::swap(seats_[one], seats_[other]);
    std::swap(loads_[one], loads_[other]);
    std::swap(seat_of_[seats_[one]], seat_of_[seats_[other]]);
  }
}

void Grid::Refresh(int stage) {
  Stage& own = stages_[stage];
  const int first = stage * replicas_;
  if (std::exchange(own.has_new_loads, false)) {
    Spread loads;
    for (int seat = first; seat < first + replicas_; ++seat) loads.Add(loads_[seat]);
    own.loads = loads;
    work_ += replicas_;
  }
  if (std::exchange(own.has_new_hops, false) && stage > 0) {
    Spread hops;
    for (int seat = first; seat < first + replicas_; ++seat) {
      hops.Add(costs_.Hop(seats_[seat - replicas_], seats_[seat]));
    }
    own.slowest_hop = hops.highest;
    own.mean_hop = PowerMean(hops.fourth_powers, replicas_);
    work_ += 8 + replicas_;
  }
}

Grid::Score Grid::Rate() {
  for (const auto& saved : saved_stages_) Refresh(saved.first);
  Spread loads;
  double slowest_hops = 0;
  double mean_hops = 0;
  for (const Stage& stage : stages_) {
    loads.highest = std::max(loads.highest, stage.loads.highest);
    loads.fourth_powers += stage.loads.fourth_powers;
    slowest_hops += stage.slowest_hop;
    mean_hops += stage.mean_hop;
  }
  work_ += 32 + costs_.stages();
  const double cost = loads.highest + slowest_hops;
  const double soft = PowerMean(loads.fourth_powers, costs_.seats()) + mean_hops;
  return {cost, cost + softness_ * (soft - cost)};
}

void Grid::Keep() {
  for (const auto& saved : saved_stages_) stages_[saved.first].saved = false;
  saved_stages_.clear();
  swaps_.clear();
}

void Grid::Undo() {
  for (; !swaps_.empty(); swaps_.pop_back()) {
    const auto [a, b] = swaps_.back();
    std::swap(seats_[a], seats_[b]);
    seat_of_[seats_[a]] = a;
    seat_of_[seats_[b]] = b;
  }
  for (const auto& [stage, before] : saved_stages_) {
    stages_[stage] = before;
    std::copy_n(&saved_loads_[stage * replicas_], replicas_, &loads_[stage * replicas_]);
  }
  saved_stages_.clear();
}

}  // namespace rowfleet
