// How the commands get their flags. Only this folder and main.cc see CLI11.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace rowfleet {

// Each adds commands to the program. The one that is chosen sets `status` as it ends.
void AddFleetCommands(CLI::App& app, absl::Status& status);
void AddLaunchCommand(CLI::App& app, std::vector<std::string> command, absl::Status& status);
void AddComposeCommand(CLI::App& app, absl::Status& status);
void AddCheckpointCommands(CLI::App& app, absl::Status& status);
void AddPlanningCommands(CLI::App& app, absl::Status& status);

// Those of `server` but for its id. Each is a key of fleet.yaml too.
void AddServeFlags(CLI::App& command, ServeFlags& flags);
void AddServerIdFlag(CLI::App& command, ServeFlags& flags);

// Lays the file that `flags` names as its config over them.
absl::StatusOr<ServeFlags> LoadFleetFile(ServeFlags flags);

// CLI::Range lets NaN through.
inline CLI::Validator Seconds() {
  return {[](const std::string& text) -> std::string {
            const double value = ParseNumber(text).value_or(-1);
            if (value >= 0 && value <= 365 * 24 * 3600) return "";
            return Quote(text) + " is not a number of seconds, from 0 to a year";
          },
          "SECONDS"};
}

}  // namespace rowfleet
