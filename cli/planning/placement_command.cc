
#include "base/document.h"
#include "base/text_file.h"
#include "base/time.h"
#include "cli/planning/commands.h"
#include "cli/planning/placement_plan.h"
#include "cli/seconds.h"

namespace rowfleet {
namespace {

// Reads a list of stages, which is either the whole file or its key "stages".
absl::StatusOr<Stages> LoadLayout(const std::string& path, int devices) {
  RF_ASSIGN_OR_RETURN(const Field file, Field::Load("layout", path));
  RF_ASSIGN_OR_RETURN(const Field list, file.is_list() ? file : file.Get("stages"));
  RF_ASSIGN_OR_RETURN(const std::vector<Field> rows, list.Items());
  Stages stages;
  for (const Field& row : rows) {
    RF_ASSIGN_OR_RETURN(const std::vector<Field> items, row.Items());
    std::vector<int>& stage = stages.emplace_back();
    for (const Field& item : items) {
      RF_ASSIGN_OR_RETURN(stage.emplace_back(), item.AsInteger(0, devices - 1));
    }
  }
  return stages;
}

// Prices the layout in the file `path`, and sets the workload's stages and replicas from it.
absl::Status Evaluate(const std::string& path, Workload& workload, PlacementPlan& plan) {
  const std::string source = Cat("layout ", Quote(path));
  RF_ASSIGN_OR_RETURN(const Stages stages, LoadLayout(path, plan.network.size()));
  RF_ASSIGN_OR_RETURN(plan.placement,
                      Annotate(PriceLayout(plan.network, workload, stages), source));
  const std::pair<int, int> size(stages.size(), stages[0].size());
  if ((workload.stages != 0 && workload.stages != size.first) ||
      (workload.replicas != 0 && workload.replicas != size.second)) {
    return InvalidArgument(source, " has ", size.first, " stages of ", size.second,
                           ", which is not what --stages and --replicas say");
  }
  std::tie(workload.stages, workload.replicas) = size;
  RF_ASSIGN_OR_RETURN(plan.ordered, OrderLayout(plan.network, workload, stages));
  return absl::OkStatus();
}

}  // namespace

absl::Status RunPlacement(const PlacementFlags& flags) {
  constexpr Duration kLongestBaseline = std::chrono::seconds(20);
  const Time start = Clock::now();
  if (flags.evaluate.empty() && flags.workload.stages == 0)
    return InvalidArgument("--stages is required");
  RF_ASSIGN_OR_RETURN(const Network network, Network::Load(flags.network));
  PlacementPlan plan{network};
  Workload workload = flags.workload;
  if (!flags.evaluate.empty()) RF_RETURN_IF_ERROR(Evaluate(flags.evaluate, workload, plan));

  const bool searches = !plan.ordered && flags.method == "search";
  SearchOptions options{flags.seed};
  if (flags.budget_seconds) options.time_budget = FromSeconds(*flags.budget_seconds);
  const Duration for_baseline =
      options.time_budget ? *options.time_budget / (searches ? 2 : 1) : kLongestBaseline;
  RF_ASSIGN_OR_RETURN(plan.baseline,
                      SampleLayouts(network, workload, flags.samples, {flags.seed, for_baseline}));
  if (searches) {
    if (options.time_budget)
      *options.time_budget -= std::chrono::ceil<Duration>(Clock::now() - start);
    RF_ASSIGN_OR_RETURN(plan.search, SearchPlacement(network, workload, options));
  }
  if (!plan.ordered) plan.placement = (searches ? *plan.search : plan.baseline).best;

  flags.json ? plan.PrintAsJson() : plan.PrintAsText();
  if (flags.svg.empty()) return absl::OkStatus();
  return WriteFile(flags.svg, DrawPlacement(network, plan.placement,
                                            searches ? &*plan.search : nullptr, &plan.baseline));
}

}  // namespace rowfleet
