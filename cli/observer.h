#pragma once

#include "cli/commands.h"
#include "rowfleet/client.h"

namespace rowfleet {

// Connects as an observer, with a short timeout because the fleet should be running already.
inline absl::StatusOr<Client> ConnectObserver(const FleetFlags& flags) {
  RF_ASSIGN_OR_RETURN(const FleetConfig machines, flags.Machines());
  RF_ASSIGN_OR_RETURN(ClientOptions options, flags.ForObserver());
  options.connect_timeout = std::chrono::seconds(10);
  return Client::Connect(machines, options);
}

}  // namespace rowfleet
