#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "net/security/credentials.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/v1/fleet.pb.h"

namespace rowfleet {

// The state of every server and the list of tables, as the fleet reported them at one moment.
// Taking a snapshot opens no session, and takes a few seconds at most.
struct FleetSnapshot {
  // `machines` may come straight from an ip_config, without the number of copies.
  static FleetSnapshot Take(const FleetConfig& machines, const Credentials& credentials);

  // Returns null if no primary of `partition` answered.
  const v1::ServerInfo* PrimaryOf(int partition) const;

  // Whether the server holds an in-sync copy. The primary's view decides, if there is a primary.
  bool IsInSync(int server) const;

  // Whether the partition's data is lost: the fleet has formed, all the partition's servers have
  // answered, and none holds a copy.
  bool IsLost(int partition) const;

  // Whether every partition has a primary, every copy is in sync, and the tables could be listed.
  bool IsWhole() const;

  // Returns an error if no server answered.
  absl::Status CheckAnswered() const;

  FleetConfig fleet;
  std::vector<absl::StatusOr<v1::ServerInfo>> servers;
  absl::StatusOr<v1::TableList> tables;
};

}  // namespace rowfleet
