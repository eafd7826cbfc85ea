// The commands of the `rowfleet` program, given their parsed flags.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "net/token.h"

namespace rowfleet {

struct FleetFlags {
  // Unset leaves the token to the environment.
  absl::StatusOr<std::optional<std::string>> Token() const {
    if (token_file.empty()) return std::optional<std::string>();
    return ReadTokenFile(token_file);
  }

  absl::StatusOr<std::string> ResolvedToken() const {
    const absl::StatusOr<std::optional<std::string>> given = Token();
    return given.ok() ? ResolveToken(*given) : given.status();
  }

  std::string ip_config;
  std::string token_file;
};

// What `server` takes, and `up` passes on.
struct ServeFlags {
  FleetFlags fleet;
  std::string bind;
  bool insecure = false;
  int num_clients = 0;
  double client_timeout_seconds = 60;
  int threads = 0;
  uint64_t max_memory = 0;
  std::string device = "cpu";
  std::vector<std::string> plugins;
  int copies = 1;
  int min_copies = 1;
  std::string coordinator;
};

// If it is `supervised`, a signal that stops it is also how it ends, so that `up` can tell that
// from the end of the fleet.
absl::Status RunServer(const ServeFlags& flags, int server_id, bool supervised);

// With `partitions` above 0 it first writes the ip_config.
absl::Status RunUp(ServeFlags flags, int partitions);

struct CoordinatorFlags {
  FleetFlags fleet;  // Either its ip_config, with `copies`, or `bind` says where to listen.
  int copies = 2;
  std::string bind;
  bool insecure = false;
  std::string state;
  std::vector<std::string> ends_with;
};

absl::Status RunCoordinator(const CoordinatorFlags& flags);

absl::Status RunVerify(const FleetFlags& flags);

struct StatusFlags {
  FleetFlags fleet;
  bool json = false;
  double wait_seconds = 0;
};

absl::Status RunStatus(const StatusFlags& flags);

struct BenchFlags {
  FleetFlags fleet;  // With no ip_config, it starts a fleet of its own.
  bool json = false;
  int partitions = 2;
  int64_t rows = 1'000'000;
  int width = 128;
  double seconds = 2;
  bool backups = false;
};

absl::Status RunBench(const BenchFlags& flags);

}  // namespace rowfleet
