#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/subprocess.h"
#include "cli/commands.h"
#include "net/host/host.h"
#include "rowfleet/v1/fleet.pb.h"

namespace rowfleet {

struct ServerCost {
  uint64_t shard_bytes = 0;
  uint64_t peak_bytes = 0;  // Resident, with the shard, over the server's whole life.
  double idle_cores = 0;
};

// Server processes on free loopback ports, for as long as this lives.
class BenchFleet {
 public:
  // It has the token and the TLS files of `access`.
  static absl::StatusOr<BenchFleet> Start(int partitions, int copies, const FleetFlags& access);

  const FleetConfig& config() const { return ports_.config; }

  void Signal(int id, int signal) const { servers_[id]->Signal(signal); }

  void Kill(int id) { servers_[id].reset(); }
  absl::Status Launch(int id);

  // Waits until the server is a backup, or else the primary, in a view with so many copies.
  absl::StatusOr<v1::ServerInfo> AwaitCopies(int id, int copies) const;

  // Watches the servers for `span`, during which nobody may call them.
  absl::StatusOr<std::vector<ServerCost>> MeasureCosts(Duration span) const;

 private:
  LoopbackFleet ports_;
  Credentials credentials_;
  std::vector<std::string> tls_arguments_;
  UniqueFd config_file_;
  std::vector<std::optional<Subprocess>> servers_;
};

}  // namespace rowfleet
