#include "base/status.h"
#include "partition/placement/order.h"

namespace rowfleet {
namespace {

absl::StatusOr<Seats> SeatsOf(const Stages& stages, int devices) {
  if (stages.empty() || stages[0].empty()) return InvalidArgument("stage 0 has no devices");
  Seats seats;
  std::vector<std::optional<size_t>> stage_of(devices);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stages[stage].size() != stages[0].size()) {
      return InvalidArgument("stage ", stage, " has ", stages[stage].size(),
                             " devices, and stage 0 has ", stages[0].size());
    }
    for (const int device : stages[stage]) {
      if (device < 0 || device >= devices) {
        return InvalidArgument("stage ", stage, " has device ", device, ", outside [0, ", devices,
                               ")");
      }
      if (const std::optional<size_t> other = std::exchange(stage_of[device], stage)) {
        return InvalidArgument("device ", device, " is in stage ", *other, ", and again in stage ",
                               stage);
      }
      seats.push_back(device);
    }
  }
  return seats;
}

absl::StatusOr<LinkCosts> CostsOf(const Network& network, Workload workload, const Stages& stages) {
  workload.stages = static_cast<int>(stages.size());
  workload.replicas = static_cast<int>(stages[0].size());
  return LinkCosts::For(network, workload);
}

}  // namespace

absl::StatusOr<Placement> PriceLayout(const Network& network, const Workload& workload,
                                      const Stages& stages) {
  RF_ASSIGN_OR_RETURN(const Seats seats, SeatsOf(stages, network.size()));
  RF_ASSIGN_OR_RETURN(const LinkCosts costs, CostsOf(network, workload, stages));
  return costs.Price(seats);
}

absl::StatusOr<Placement> OrderLayout(const Network& network, const Workload& workload,
                                      const Stages& stages) {
  RF_ASSIGN_OR_RETURN(Seats seats, SeatsOf(stages, network.size()));
  RF_ASSIGN_OR_RETURN(const LinkCosts costs, CostsOf(network, workload, stages));
  Reorder(costs, kMostStagesOrderedExactly, seats);
  return costs.Price(seats);
}

}  // namespace rowfleet
