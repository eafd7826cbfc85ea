#include <memory>

#include "absl/strings/str_split.h"
#include "cli/flags/flags.h"
#include "cli/planning/commands.h"
#include "rowfleet/policy.h"

namespace rowfleet {
namespace {

// Validates a decimal integer. CLI11 alone would read 010 as 8, and truncate a number that is too
// large.
CLI::Validator Count(int64_t low = 0, int64_t high = INT64_MAX) {
  return {[=](std::string& text) -> std::string {
            const int64_t value = ParseInteger(text).value_or(-1);
            if (value < low || value > high) {
              return Cat(Quote(text), " is not a whole number from ", low, " to ", high);
            }
            text = Cat(value);
            return "";
          },
          ""};
}

// Validates a finite number. CLI11 alone would read an empty value as 0.
CLI::Validator Number() {
  return {[](const std::string& text) {
            return ParseNumber(text) ? "" : Quote(text) + " is not a finite number";
          },
          ""};
}

void AddFeatureFlag(CLI::App& command, const std::string& of, std::vector<FeatureFile>& files) {
  const auto add = [&files](const std::string& text) {
    // A path may contain '=' too, as in "day=3/x.npy". The user then starts it with "./" or "/".
    const size_t mark = text.find_first_of("=/");
    const bool is_named = mark != std::string::npos && text[mark] == '=';
    files.push_back(is_named ? FeatureFile{text.substr(mark + 1), text.substr(0, mark)}
                             : FeatureFile{text});
  };
  command.add_option(Cat("--", of, "-feature"))
      ->description(Cat("A .npy or safetensors file with a row for each ", of, "; may be repeated"))
      ->type_name("[NAME=]FILE")
      ->take_all()
      ->each(add);
}

void AddPartitionFlags(CLI::App& command, PartitionFlags& flags) {
  GraphPartitionOptions& options = flags.options;
  command.add_option("--edges", options.edges, "The edge list: text, or a .npy file")
      ->type_name("FILE")
      ->required();
  command.add_option("--out", options.out, "An empty or new folder")
      ->type_name("FOLDER")
      ->required();
  command.add_option("--parts", options.parts, "One for each machine")
      ->transform(Count(1, kMaxPartitions));
  command.add_option("--capacities", "Each machine's share of the nodes, as in 1,1,2")
      ->type_name("LIST")
      ->each([&options](const std::string& list) {
        for (std::string item : std::vector<std::string>(absl::StrSplit(list, ','))) {
          if (const std::string fault = Number()(item); !fault.empty())
            throw CLI::ValidationError(fault);
          options.capacities.push_back(*ParseNumber(item));
        }
      });
  AddFeatureFlag(command, "node", options.node_features);
  AddFeatureFlag(command, "edge", options.edge_features);
  command.add_option("--method", "How to cut (default: metis)")
      ->check(CLI::IsMember({"metis", "random"}))
      ->each([&options](const std::string& method) {
        options.method = method == "metis" ? CutMethod::kMetis : CutMethod::kRandom;
      });
  command.add_option("--name", options.name, "The graph's, and so its JSON's")
      ->capture_default_str();
  command.add_option("--seed", options.seed)->transform(Count())->capture_default_str();
  CLI::Option* nodes =
      command.add_option("--nodes", options.nodes, "How many, if the last have no edges")
          ->transform(Count(1));
  command.add_flag("--sparse-ids", options.sparse_ids, "The nodes are only the ids that occur")
      ->excludes(nodes);
  command.add_flag("--undirected", options.undirected, "Write each edge in both directions");
  command.add_flag("--json", flags.json, "Print JSON");
  command.add_flag("--quiet", flags.quiet, "Show no progress");
}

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
