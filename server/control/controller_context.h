#pragma once

#include <functional>

#include "server/replica/partition_replica.h"

namespace rowfleet {

// The right to lead the fleet, which goes with being the primary of partition 0. The control state
// is kept in that partition's log.
struct ControllerContext {
  bool IsOver() const {
    return server.shutdown.requested().IsSet() || lease.replica->IsOver(lease.id);
  }

  // A wait that also ends with the office, or with an error from `watch`.
  WaitLimit Limit(Duration wait, std::function<absl::Status()> watch = nullptr) const {
    return {After(wait), nullptr, [this, watch = std::move(watch)] {
              if (IsOver())
                return Unavailable("server ", server.options.server_id,
                                   " is no longer the controller");
              return watch ? watch() : absl::OkStatus();
            }};
  }

  ServerContext& server;
  const FleetConfig& fleet;  // As this server dials it.
  PrimaryLease lease;
};

}  // namespace rowfleet
