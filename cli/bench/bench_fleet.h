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
  uint64_t peak_bytes = 0;  // Peak resident memory since the server started, including the shard.
  double idle_cores = 0;
};

// The fleet that the benchmark starts: server processes on free loopback ports, which are killed
// when this object is destroyed.
class BenchFleet {
 public:
  // The servers use the token and the TLS files of `access`, and the `flags` besides.
  static absl::StatusOr<BenchFleet> Start(int partitions, int copies, const FleetFlags& access,
                                          std::vector<std::string> flags = {});

  const FleetConfig& config() const { return ports_.config; }

  pid_t pid(int id) const { return servers_[id]->pid(); }
  void Signal(int id, int signal) const { servers_[id]->Signal(signal); }

  void Kill(int id) { servers_[id].reset(); }
  absl::Status Launch(int id);

  // Waits until server `id` is a backup or the primary in a view with `copies` in-sync copies.
  absl::StatusOr<v1::ServerInfo> AwaitCopies(int id, int copies) const;

  // Measures the servers' memory and idle CPU use over `span`. Nobody may call them meanwhile.
  absl::StatusOr<std::vector<ServerCost>> MeasureCosts(Duration span) const;

 private:
  LoopbackFleet ports_;
  Credentials credentials_;
  std::vector<std::string> flags_;
  UniqueFd config_file_;
  std::vector<std::optional<Subprocess>> servers_;
};

}  // namespace rowfleet
