// What `rowfleet launch` and its agent on each host tell each other.
//
// Orders go to the agent's standard input, so neither the token nor the user's arguments pass
// through a shell. When that input ends, the agent ends all that it has started. Its standard
// output and error are its processes' lines, each with a prefix, and among them its reports.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

struct Orders {
  struct Process {
    std::string name;
    std::vector<std::string> command;
    std::vector<std::string> environment = {};  // "NAME=value".
  };

  std::string Encode() const;
  // Nothing while `bytes` is only the start of them.
  static absl::StatusOr<std::optional<Orders>> Decode(std::string_view bytes);

  std::string folder;
  Process servers;  // Its command is the arguments of `rowfleet`.
  std::vector<Process> trainers;
};

// That all of a host's trainers have ended well, or else its first failure.
struct HostReport {
  std::string ToLine() const;
  static std::optional<HostReport> FromLine(std::string_view line);

  int exit_code = 0;
  std::string message = {};
};

}  // namespace rowfleet
