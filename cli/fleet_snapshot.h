#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "net/security/credentials.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/v1/fleet.pb.h"

namespace rowfleet {

// What a fleet says of itself. Asking joins nothing, and takes a few seconds at most.
struct FleetSnapshot {
  // `machines` may be an ip_config, without the copies.
  static FleetSnapshot Take(const FleetConfig& machines, const Credentials& credentials);

  // Null if it has none that answered.
  const v1::ServerInfo* PrimaryOf(int partition) const;

  // Whether the server has an in-sync copy, by its primary's word if there is one.
  bool IsInSync(int server) const;

  // Whether all its servers have answered, and none has a copy, in a generation that has begun.
  bool IsLost(int partition) const;

  bool IsWhole() const;

  // An error if no server did.
  absl::Status CheckAnswered() const;

  FleetConfig fleet;
  std::vector<absl::StatusOr<v1::ServerInfo>> servers;
  absl::StatusOr<v1::TableList> tables;
};

}  // namespace rowfleet
