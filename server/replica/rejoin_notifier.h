#pragma once

#include "base/periodic.h"
#include "net/rpc/fleet_channels.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// While its node is a primary, it tells the generation to the partition's servers that do not
// follow it. One that has restarted then asks to join.
class RejoinNotifier {
 public:
  // `manager` outlives it, and its fleet has backups.
  explicit RejoinNotifier(ReplicaManager& manager)
      : manager_(manager),
        peers_(manager.server().options.fleet, manager.server().credentials),
        thread_([this] {
          Notify();
          return Duration(100);
        }) {}

 private:
  void Notify();

  ReplicaManager& manager_;
  FleetChannels peers_;
  Periodic thread_;
};

}  // namespace rowfleet
