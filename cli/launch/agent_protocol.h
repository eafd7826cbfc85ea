// The protocol between `rowfleet launch` and its agent on each host.
//
// The launcher writes an AgentConfig to the agent's standard input, so neither the token nor the
// user's arguments pass through a shell. A heartbeat follows every second. When that input ends or
// falls silent, the agent stops everything that it has started. The agent's standard output and
// error carry its processes' lines, each with a prefix, and its HostReports.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

// The heartbeats. Servers stop only once no host has a trainer left.
inline constexpr char kGoOnBeat = '.';
inline constexpr char kStopTrainersBeat = 's';

struct AgentConfig {
  struct Process {
    std::string name;
    std::vector<std::string> command;
    std::vector<std::string> environment = {};  // "NAME=value".
  };

  std::string Encode() const;
  // Returns nullopt while `bytes` holds only the start of a config.
  static absl::StatusOr<std::optional<AgentConfig>> Decode(std::string_view bytes);

  std::string folder;
  // For `servers` and `wait`, `command` holds only the arguments of the `rowfleet` program.
  Process servers;
  Process wait;  // The trainers start after this process has ended.
  std::vector<Process> trainers;
};

// Reports a host's first failure. Exit code 0 means that the host has no trainers left.
struct HostReport {
  std::string ToLine() const;
  static std::optional<HostReport> FromLine(std::string_view line);

  int exit_code = 0;
  std::string message = {};
};

}  // namespace rowfleet
