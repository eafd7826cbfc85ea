#pragma once

#include "base/periodic.h"
#include "net/rpc/fleet_channels.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// While this server is a primary, a thread sends the last directive to those servers of the
// partition that do not follow it. One that has restarted thus learns the generation, and asks to
// join.
class RejoinNotifier {
 public:
  // `manager` must outlive this object, and the fleet must have backups.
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
