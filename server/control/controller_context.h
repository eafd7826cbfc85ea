#pragma once

#include <functional>

#include "server/replica/partition_replica.h"

namespace rowfleet {

// What the parts of the controller share: the server, and its lease as the primary of partition 0,
// in whose log the control state is kept.
struct ControllerContext {
  bool IsOver() const {
    return server.shutdown.requested().IsSet() || lease.replica->IsOver(lease.id);
  }

  // A wait that also ends once this server is no longer the controller, or with an error from
  // `watch`.
  WaitLimit Limit(Duration wait, std::function<absl::Status()> watch = nullptr) const {
    return {After(wait), nullptr, [this, watch = std::move(watch)] {
              if (IsOver())
                return Unavailable("server ", server.options.server_id,
                                   " is no longer the controller");
              return watch ? watch() : absl::OkStatus();
            }};
  }

  ServerContext& server;
  const FleetConfig& fleet;  // With the addresses that this server dials.
  PrimaryLease lease;
};

}  // namespace rowfleet
