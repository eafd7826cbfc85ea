#pragma once

#include "base/periodic.h"
#include "net/peers.h"
#include "server/node.h"

namespace rowfleet {

// While its node is a primary, it tells the generation to the partition's servers that do not
// follow it. One that has restarted then asks to join.
class Inviter {
 public:
  // `node` outlives it, and its fleet has backups.
  explicit Inviter(Node& node)
      : node_(node),
        peers_(node.server().options.fleet, node.server().credentials),
        thread_([this] {
          Invite();
          return Duration(100);
        }) {}

 private:
  void Invite();

  Node& node_;
  Peers peers_;
  Periodic thread_;
};

}  // namespace rowfleet
