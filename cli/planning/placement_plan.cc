#include "cli/planning/placement_plan.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/json_output.h"
#include "cli/text_table.h"

namespace rowfleet {
namespace {

std::vector<int> SpareDevices(const Network& network, const Placement& placement) {
  std::vector<int> spare(network.size());
  std::iota(spare.begin(), spare.end(), 0);
  for (const std::vector<int>& stage : placement.stages) {
    for (const int device : stage) std::erase(spare, device);
  }
  return spare;
}

double GainOf(const PlacementPlan& plan) {
  return plan.placement.cost() > 0 ? plan.baseline.best.cost() / plan.placement.cost() : 1;
}

bool IsOrderedExactly(const Placement& placement) {
  return placement.stages.size() <= kMostStagesOrderedExactly;
}

Json PlacementToJson(const Network& network, const Placement& placement) {
  Json bottleneck;
  if (const std::optional<Bottleneck>& worst = placement.bottleneck) {
    const NetworkLink& link = network.link(worst->from, worst->to);
    bottleneck = {{"from", worst->from},
                  {"to", worst->to},
                  {"part", worst->in_pipeline ? "pipeline" : "data_parallel"},
                  {"seconds", worst->seconds},
                  {"delay_ms", link.delay_ms},
                  {"bandwidth_gbps", link.bandwidth_gbps}};
  }
  return {{"stages", placement.stages},
          {"cost", placement.cost()},
          {"data_parallel", placement.data_parallel},
          {"pipeline", placement.pipeline},
          {"bottleneck", bottleneck}};
}

std::string NameOfDevice(const Network& network, int device) {
  if (!network.device_names.empty()) return Cat(device, ":", network.device_names[device]);
  return network.regions.empty() ? Cat(device) : Cat(device, ":", network.regions[device]);
}

void PrintPlacement(const Network& network, const Placement& placement) {
  TextRows rows;
  for (const std::vector<int>& stage : placement.stages) {
    rows.push_back({Cat("stage ", rows.size())});
    for (const int device : stage) rows.back().push_back(NameOfDevice(network, device));
  }
  std::cout << FormatTable(rows)
            << absl::StrFormat("\ncost        %.6f s = %.6f data parallel + %.6f pipeline\n",
                               placement.cost(), placement.data_parallel, placement.pipeline);
  if (const std::optional<Bottleneck>& worst = placement.bottleneck) {
    const NetworkLink& link = network.link(worst->from, worst->to);
    std::cout << absl::StrFormat(
        "bottleneck  %s to %s, %s: %g ms and %g Gbit/s, which take %.6f s\n",
        NameOfDevice(network, worst->from), NameOfDevice(network, worst->to),
        worst->in_pipeline ? "between stages" : "within a stage", link.delay_ms,
        link.bandwidth_gbps, worst->seconds);
  }
}

}  // namespace

void PlacementPlan::PrintAsJson() const {
  Json report = PlacementToJson(network, placement);
  report["spare"] = SpareDevices(network, placement);
  report["gain"] = GainOf(*this);
  report["random"] = {
      {"samples", baseline.tried}, {"best", baseline.best.cost()}, {"mean", baseline.mean}};
  if (ordered) {
    report["optimal_order"] = PlacementToJson(network, *ordered);
    report["optimal_order"]["exact"] = IsOrderedExactly(*ordered);
  } else if (!search) {
    std::vector<double> least(baseline.tried);
    for (const auto [tried, cost] : baseline.progress)
      std::fill(least.begin() + tried - 1, least.end(), cost);
    report["random"]["running_minimum"] = least;
  }
  PrintJson(report);
}

void PlacementPlan::PrintAsText() const {
  if (ordered) std::cout << "In fixed order:\n";
  PrintPlacement(network, placement);
  if (const std::vector<int> spare = SpareDevices(network, placement); !spare.empty()) {
    std::cout << "spare       " << absl::StrJoin(spare, " ") << '\n';
  }
  std::cout << absl::StrFormat(
      "random      the best of %d layouts costs %.6f s, and their mean %.6f\n", baseline.tried,
      baseline.best.cost(), baseline.mean);
  if (search || ordered) {
    std::cout << absl::StrFormat("gain        %.2f times, over that best\n", GainOf(*this));
  } else {
    TextRows rows = {{"LAYOUTS", "RUNNING MINIMUM"}};
    for (const auto [tried, cost] : baseline.progress)
      rows.push_back({Cat(tried), absl::StrFormat("%.6f", cost)});
    std::cout << '\n' << FormatTable(rows);
  }
  if (!ordered) return;
  std::cout << (IsOrderedExactly(*ordered) ? "\nIn optimal order:\n"
                                           : "\nIn the best order found:\n");
  PrintPlacement(network, *ordered);
}

}  // namespace rowfleet
