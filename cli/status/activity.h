#pragma once

#include <optional>
#include <vector>

#include "cli/fleet_snapshot.h"
#include "cli/json_output.h"
#include "rowfleet/v1/monitor.pb.h"

namespace rowfleet {

// The servers' counters at one moment.
struct Activity {
  // Reads the counters of the servers that answered in `snapshot`.
  static Activity Take(const FleetSnapshot& snapshot, const Credentials& credentials);

  // The memory and the counts of a table's keys, summed over the primaries. Gives nothing unless
  // all of them have answered.
  std::optional<v1::Readings::Table> TotalsOf(uint64_t table_id,
                                              const FleetSnapshot& snapshot) const;

  // Lists the barriers at which some client is waiting.
  Json Barriers() const;

  // How the saves have gone. Null if the fleet has no checkpoint directory, or no controller.
  Json Checkpoints() const;

  // The rates of each table and operation, over the whole fleet.
  Json TrafficSince(const Activity& earlier) const;

  Time time;
  std::map<uint64_t, v1::Readings> servers;  // By incarnation.
};

}  // namespace rowfleet
