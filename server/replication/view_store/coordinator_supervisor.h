// The coordinator that a fleet starts for itself when it is told of no view store.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/periodic.h"
#include "base/subprocess.h"
#include "rowfleet/server.h"

namespace rowfleet {

// A path in XDG_STATE_HOME/rowfleet, or else in ~/.local/state/rowfleet. Creates that folder.
absl::StatusOr<std::string> DefaultStatePath(const Address& coordinator);

// Where the fleet's own coordinator listens, given server 0's --bind.
absl::StatusOr<Address> OwnCoordinatorAddress(const FleetConfig& fleet, const std::string& bind);

// The command-line flags of `rowfleet` that express `tls`.
std::vector<std::string> TlsArguments(const TlsOptions& tls);

// Runs on server 0. Whenever the coordinator's port is free, it starts a coordinator process, which
// outlives this server and ends with the fleet.
class CoordinatorSupervisor {
 public:
  static absl::StatusOr<std::unique_ptr<CoordinatorSupervisor>> Start(const ServerOptions& options,
                                                                      const std::string& token);

 private:
  CoordinatorSupervisor(Address address, Subprocess::Options command)
      : address_(std::move(address)),
        command_(std::move(command)),
        thread_([this] { return Supervise(); }) {}

  Duration Supervise();

  const Address address_;
  const Subprocess::Options command_;
  Periodic thread_;
};

}  // namespace rowfleet
