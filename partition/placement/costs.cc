#include "partition/placement/costs.h"

#include <algorithm>

#include "base/status.h"

namespace rowfleet {
namespace {

absl::Status CheckWorkload(const Workload& workload, int devices) {
  for (const double gb : {workload.gradient_gb, workload.activation_gb}) {
    if (!(gb >= 0 && gb <= 1e9)) return InvalidArgument(gb, " GB is outside [0, 1e9]");
  }
  if (workload.stages < 1 || workload.replicas < 0) {
    return InvalidArgument("there cannot be ", workload.stages, " stages of ", workload.replicas);
  }
  const int64_t needed = int64_t{workload.stages} * std::max(workload.replicas, 1);
  if (needed <= devices) return absl::OkStatus();
  return InvalidArgument(workload.stages, " stages of ", needed / workload.stages, " need ", needed,
                         " devices, and the network has ", devices);
}

}  // namespace

absl::StatusOr<LinkCosts> LinkCosts::For(const Network& network, Workload workload) {
  const int devices = network.size();
  RF_RETURN_IF_ERROR(network.Check());
  RF_RETURN_IF_ERROR(CheckWorkload(workload, devices));
  LinkCosts costs;
  costs.devices_ = devices;
  costs.stages_ = workload.stages;
  costs.replicas_ = workload.replicas > 0 ? workload.replicas : devices / workload.stages;
  costs.exchange_.resize(devices * devices);
  costs.exchange_with_ = costs.hop_ = costs.exchange_;
  for (int from = 0; from < devices; ++from) {
    for (int to = 0; to < devices; ++to) {
      if (from == to) continue;
      const auto there_and_back = [link = network.link(from, to)](double gb) {
        return 2 * (link.delay_ms / 1000 + 8 * gb / link.bandwidth_gbps);
      };
      costs.exchange_[from * devices + to] = costs.exchange_with_[to * devices + from] =
          there_and_back(workload.gradient_gb / costs.replicas_);
      costs.hop_[from * devices + to] = there_and_back(workload.activation_gb);
    }
  }
  return costs;
}

double LinkCosts::Load(int device, std::span<const int> stage) const {
  double load = 0;
  for (const int other : stage) load += Exchange(device, other);
  return load;
}

Placement LinkCosts::Price(const Seats& seats) const {
  Placement placement;
  const auto offer = [&](const Bottleneck& link) {
    if (!placement.bottleneck || link.seconds > placement.bottleneck->seconds) {
      placement.bottleneck = link;
    }
  };
  int busiest = 0;
  for (int seat = 0; seat < this->seats(); ++seat) {
    const double load = Load(seats[seat], StageOf(seats, seat / replicas_));
    if (load > placement.data_parallel) busiest = seat;
    placement.data_parallel = std::max(placement.data_parallel, load);
  }
  for (const int other : StageOf(seats, busiest / replicas_)) {
    const int device = seats[busiest];
    if (other != device) offer({device, other, false, Exchange(device, other)});
  }
  for (int stage = 0; stage < stages_; ++stage) {
    const std::span<const int> own = StageOf(seats, stage);
    placement.stages.emplace_back(own.begin(), own.end());
    double slowest = 0;
    for (int lane = 0; stage > 0 && lane < replicas_; ++lane) {
      const int before = placement.stages[stage - 1][lane];
      offer({before, own[lane], true, Hop(before, own[lane])});
      slowest = std::max(slowest, Hop(before, own[lane]));
    }
    placement.pipeline += slowest;
  }
  return placement;
}

}  // namespace rowfleet
