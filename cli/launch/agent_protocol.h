// The protocol between `rowfleet launch` and its agent on each host.
//
// The launcher writes an AgentConfig to the agent's standard input, so neither the token nor the
// user's arguments pass through a shell. A heartbeat follows every second. When that input ends or
// falls silent, the agent stops everything that it has started. The agent's standard output and
// error carry its processes' lines, each with a prefix, and its HostReports. Under Slurm the
// agent speaks first: it reports the ports that it has reserved, from which the config is made.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"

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
  Duration stop_timeout = {};  // From the request to stop until SIGKILL, for each kind of process.
  std::string shared_file;     // If set, the agent fails unless it sees this file.
  // For `servers` and `wait`, `command` holds only the arguments of the `rowfleet` program.
  Process servers;
  Process wait;  // The trainers start after this process has ended.
  std::vector<Process> trainers;
};

struct HostReport {
  enum Kind : char {
    kServerPort = 'p',  // `number` is the first port for this host's servers.
    kMasterPort = 'm',  // `number` is a port for torch.distributed. It precedes kServerPort.
    kTraining = 't',    // The trainers have been started.
    kSignalled = 's',   // Slurm has sent the agent the signal `number`.
    kFailed = 'f',      // The host's first failure. `number` is the exit code.
    kNoTrainers = 'n',  // No trainer is left, and none will start.
  };

  std::string ToLine() const;
  static std::optional<HostReport> FromLine(std::string_view line);

  Kind kind;
  int number = 0;
  std::string message = {};
};

}  // namespace rowfleet
