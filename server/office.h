#pragma once

#include <functional>

#include "server/copy.h"

namespace rowfleet {

// The right to lead the fleet, which goes with being the primary of partition 0. The control state
// is kept in that partition's log.
struct Office {
  bool IsOver() const {
    return server.lifetime.ended().IsSet() || tenure.copy->IsOver(tenure.term);
  }

  // A wait that also ends with the office, or with an error from `watch`.
  WaitLimit Limit(Duration wait, std::function<absl::Status()> watch = nullptr) const {
    return {After(wait), nullptr, [this, watch = std::move(watch)] {
              if (IsOver())
                return Unavailable("server ", server.options.server_id, " no longer leads");
              return watch ? watch() : absl::OkStatus();
            }};
  }

  Equipment& server;
  const FleetConfig& fleet;  // As this server dials it.
  Tenure tenure;
};

}  // namespace rowfleet
