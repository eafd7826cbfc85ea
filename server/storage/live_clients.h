#pragma once

#include <cstdint>
#include <set>

#include "base/ids.h"
#include "base/status.h"

namespace rowfleet {

// The clients that had a session when the controller last published the cluster state. The
// controller gives out ids in rising order, so an id below `next` that is not in `ids` is gone for
// good. An id a little above belongs to a client that has joined since, and one far above was never
// given out.
struct LiveClients {
  bool IsGone(ClientId client) const {
    constexpr uint64_t kMaxUnannouncedJoins = 1 << 20;
    return client != ClientId::kNone && !ids.contains(client) &&
           (client < next || Raw(client) - Raw(next) > kMaxUnannouncedJoins);
  }

  friend bool operator==(const LiveClients&, const LiveClients&) = default;

  ClientId next = ClientId{1};
  std::set<ClientId> ids;
};

// What every call of a client that is gone gets.
inline absl::Status ClientGoneError() {
  return Aborted("this client has left, has been declared dead, or never joined; connect again");
}

}  // namespace rowfleet
