#pragma once

#include <span>
#include <vector>

#include "rowfleet/placement.h"

namespace rowfleet {

// A layout as a flat list of devices. A seat is an index into it: stage * replicas + replica. Spare
// devices may follow the last stage.
using Seats = std::vector<int>;

// What each link costs under one workload. Immutable.
class LinkCosts {
 public:
  static absl::StatusOr<LinkCosts> For(const Network& network, Workload workload);

  int devices() const { return devices_; }
  int stages() const { return stages_; }
  int replicas() const { return replicas_; }
  int seats() const { return stages_ * replicas_; }

  // What `from` pays for having `to` in its stage. 0 from a device to itself.
  double Exchange(int from, int to) const { return exchange_[from * devices_ + to]; }
  // Exchange(other, device) for each other, side by side.
  const double* ExchangesWith(int device) const { return &exchange_with_[device * devices_]; }

  // The cost of sending activations from one stage's device to the next stage's, and back.
  double Hop(int from, int to) const { return hop_[from * devices_ + to]; }

  std::span<const int> StageOf(const Seats& seats, int stage) const {
    return std::span(seats).subspan(stage * replicas_, replicas_);
  }

  // What a device pays for all the others of its stage.
  double Load(int device, std::span<const int> stage) const;

  Placement Price(const Seats& seats) const;

 private:
  LinkCosts() = default;

  int devices_ = 0;
  int stages_ = 0;
  int replicas_ = 0;
  std::vector<double> exchange_;
  std::vector<double> exchange_with_;
  std::vector<double> hop_;
};

}  // namespace rowfleet
