// What `rowfleet launch` and its agent on each host tell each other.
//
// Orders go to the agent's standard input, so neither the token nor the user's arguments pass
// through a shell. After them comes a heartbeat every second. When that input ends or falls silent,
// the agent ends all that it has started. Its standard output and error are its processes' lines,
// each with a prefix, and among them its reports.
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
  // Nothing while `bytes` is only the start of them.
  static absl::StatusOr<std::optional<AgentConfig>> Decode(std::string_view bytes);

  std::string folder;
  // The commands of these two are the arguments of `rowfleet`.
  Process servers;
  Process wait;  // The trainers start when it has ended.
  std::vector<Process> trainers;
};

// A host's first failure, or with the code 0 that it has no trainers any more.
struct HostReport {
  std::string ToLine() const;
  static std::optional<HostReport> FromLine(std::string_view line);

  int exit_code = 0;
  std::string message = {};
};

}  // namespace rowfleet
