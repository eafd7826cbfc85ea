// How the commands get their flags. Only this folder and main.cc see CLI11.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace rowfleet {

struct PartitionFlags;
void AddPartitionFlags(CLI::App& command, PartitionFlags& flags);

// Each function adds subcommands to the program. The subcommand that runs stores its result in
// `status`.
void AddFleetCommands(CLI::App& app, absl::Status& status);
void AddLaunchCommand(CLI::App& app, std::vector<std::string> command, absl::Status& status);
void AddComposeCommand(CLI::App& app, absl::Status& status);
void AddCheckpointCommands(CLI::App& app, absl::Status& status);
void AddPlanningCommands(CLI::App& app, absl::Status& status);

// Adds the flags of `server`, except its id. Each flag is also a key of fleet.yaml.
void AddServeFlags(CLI::App& command, ServeFlags& flags);
void AddServerIdFlag(CLI::App& command, ServeFlags& flags);

// Returns `flags`, overridden by the fleet.yaml that they name.
absl::StatusOr<ServeFlags> LoadFleetFile(ServeFlags flags);

// Validates a number of seconds. CLI::Range is not used because it accepts NaN.
inline CLI::Validator Seconds() {
  return {[](const std::string& text) -> std::string {
            const double value = ParseNumber(text).value_or(-1);
            if (value >= 0 && value <= 365 * 24 * 3600) return "";
            return Quote(text) + " is not a number of seconds, from 0 to a year";
          },
          "SECONDS"};
}

}  // namespace rowfleet
