// Flag handling that is shared by all the commands that name a fleet.
#pragma once

#include <functional>
#include <memory>

#include "cli/flags/flags.h"

namespace rowfleet {

// Returns the --ip-config option.
inline CLI::Option* AddFleetFlags(CLI::App& command, FleetFlags& flags) {
  CLI::Option* ip_config =
      command
          .add_option("--ip-config", flags.ip_config,
                      "The fleet: a machine to a line, as host, host port or host:port")
          ->type_name("FILE");
  command.add_option("--config", flags.config, "A fleet.yaml, for whatever no flag says")
      ->type_name("FILE");
  command
      .add_option("--token-file", flags.token_file,
                  "A file with the fleet's token (default: ROWFLEET_TOKEN, ROWFLEET_TOKEN_FILE)")
      ->type_name("FILE");
  command
      .add_option("--tls-ca", flags.tls.ca, "Use TLS, and trust these (default: ROWFLEET_TLS_CA)")
      ->type_name("FILE");
  command
      .add_option("--tls-cert", flags.tls.cert, "Its own certificate (default: ROWFLEET_TLS_CERT)")
      ->type_name("FILE");
  command.add_option("--tls-key", flags.tls.key, "The key of that (default: ROWFLEET_TLS_KEY)")
      ->type_name("FILE");
  command.add_option(
      "--tls-name", flags.tls.name,
      "The name in all servers' certificates (default: ROWFLEET_TLS_NAME, or each host)");
  return ip_config;
}

inline ServeFlags AsServeFlags(const ServeFlags& flags) { return flags; }
ServeFlags AsServeFlags(const auto& flags) { return {.fleet = flags.fleet}; }

inline void TakeFrom(const ServeFlags& file, ServeFlags& flags) { flags = file; }

inline void TakeFrom(const ServeFlags& file, CoordinatorFlags& flags) {
  flags.fleet = file.fleet;
  flags.insecure = file.insecure;
  flags.mutual_tls = file.mutual_tls;
  if (file.coordinator.find("://") == std::string::npos) flags.bind = file.coordinator;
}

void TakeFrom(const ServeFlags& file, auto& flags) { flags.fleet = file.fleet; }

// Exits with `code` if it is not 0. For commands that have already printed their own error.
inline absl::Status ExitWith(const absl::StatusOr<int>& code) {
  if (code.value_or(0) != 0) throw CLI::RuntimeError(*code);
  return code.status();
}

enum class Fleet { kRequired, kOptional };

// A command that reads a --config file. Flags on the command line override the file.
template <typename Flags>
struct FleetCommand {
  void OnParsed(Fleet fleet, absl::Status& status, std::function<absl::Status(const Flags&)> run) {
    app.callback([=, &status, &command = app, kept = flags] {
      status = ReadConfig(command, *kept);
      if (!status.ok()) return;
      if (fleet == Fleet::kRequired && !kept->fleet.names_a_fleet()) {
        throw CLI::RequiredError("--ip-config, or a --config with ip_config or servers,");
      }
      status = run(*kept);
    });
  }

  static absl::Status ReadConfig(CLI::App& command, Flags& flags) {
    if (flags.fleet.config.empty()) return absl::OkStatus();
    RF_ASSIGN_OR_RETURN(const ServeFlags file, LoadFleetFile(AsServeFlags(flags)));
    TakeFrom(file, flags);
    for (CLI::Option* option : command.parse_order()) option->run_callback();
    return absl::OkStatus();
  }

  CLI::App& app;
  std::shared_ptr<Flags> flags = std::make_shared<Flags>();
};

}  // namespace rowfleet
