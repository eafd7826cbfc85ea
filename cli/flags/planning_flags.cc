#include <memory>

#include "cli/flags/flags.h"
#include "cli/flags/numbers.h"
#include "cli/planning/commands.h"

namespace rowfleet {
namespace {

void AddBalanceFlags(CLI::App& command, BalanceFlags& flags) {
  command.add_option("--size", flags.size, "Elements in the vector")
      ->transform(Count())
      ->required();
  command.add_option("--min-size", flags.min_size, "The fewest elements worth a part")
      ->transform(Count());
  CLI::Option_group& peers = *command.add_option_group("The peers");
  peers.add_option("--bandwidths", flags.bandwidths,
                   "As in 0.3,0.5,?,0: ? is unknown, and 0 cannot listen");
  peers.add_option("--network", flags.network, "A network file, such as rowfleet probe writes")
      ->type_name("FILE");
  peers.require_option(1);
  command.add_flag("--json", flags.json, "Print JSON");
}

void AddPlacementFlags(CLI::App& command, PlacementFlags& flags) {
  Workload& workload = flags.workload;
  command.add_option("--network", flags.network, "Matrices or regions")
      ->type_name("FILE")
      ->required();
  command.add_option("--stages", workload.stages, "Of the pipeline")
      ->transform(Count(1, kMaxDevices));
  command.add_option("--replicas", workload.replicas, "Of each stage (default: as many as fit)")
      ->transform(Count(1, kMaxDevices));
  command.add_option("--gradient-gb", workload.gradient_gb, "One stage's gradient")
      ->check(Number())
      ->required();
  command.add_option("--activation-gb", workload.activation_gb, "One boundary's activations")
      ->check(Number())
      ->required();
  CLI::Option* method = command.add_option("--method", flags.method)
                            ->check(CLI::IsMember({"search", "random"}))
                            ->capture_default_str();
  command.add_option("--evaluate", flags.evaluate, "Price this layout, such as --json prints")
      ->type_name("FILE")
      ->excludes(method);
  command.add_option("--seed", flags.seed)->transform(Count())->capture_default_str();
  command
      .add_option("--time-budget", flags.budget_seconds,
                  "Search for so long (default: a fixed amount of work)")
      ->check(Seconds());
  command.add_option("--samples", flags.samples, "Random layouts to compare with")
      ->transform(Count(1, 1'000'000))
      ->capture_default_str();
  command.add_option("--svg", flags.svg, "Draw the layout and the search's progress")
      ->type_name("FILE");
  command.add_flag("--json", flags.json, "Print JSON");
}

template <typename Flags, typename Run>
void AddCommand(CLI::App& command, void (*add_flags)(CLI::App&, Flags&), Run run,
                absl::Status& status) {
  const auto flags = std::make_shared<Flags>();
  add_flags(command, *flags);
  command.callback([=, &status] { status = run(*flags); });
}

}  // namespace

void AddPlanningCommands(CLI::App& app, absl::Status& status) {
  AddCommand(*app.add_subcommand("partition", "Cut a graph and its features into parts"),
             AddPartitionFlags, RunPartition, status);
  CLI::App& plan =
      *app.add_subcommand("plan", "Fit work to an uneven network")->require_subcommand(1);
  AddCommand(*plan.add_subcommand("balance", "Size each peer's part of an all-reduce"),
             AddBalanceFlags, RunBalance, status);
  AddCommand(*plan.add_subcommand("placement", "Assign devices to pipeline stages and replicas"),
             AddPlacementFlags, RunPlacement, status);
}

}  // namespace rowfleet
