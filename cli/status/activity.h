#pragma once

#include <vector>

#include "cli/fleet_snapshot.h"
#include "cli/json_output.h"
#include "rowfleet/v1/monitor.pb.h"

namespace rowfleet {

// The servers' counters at one moment.
struct Activity {
  // Only from the servers that the survey has heard.
  static Activity Take(const FleetSnapshot& snapshot, const Credentials& credentials);

  // Those at which somebody waits.
  Json Barriers() const;

  // The rates of each table and operation, over the whole fleet.
  Json TrafficSince(const Activity& earlier) const;

  Time time;
  std::map<uint64_t, v1::Readings> servers;  // By incarnation.
};

}  // namespace rowfleet
