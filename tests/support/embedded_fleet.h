#pragma once

#include <functional>

#include "net/host/host.h"
#include "rowfleet/client.h"
#include "rowfleet/server.h"
#include "tests/support/matchers.h"

namespace rowfleet {

// The servers of two partitions in this process, on free loopback ports.
class EmbeddedFleet {
 public:
  explicit EmbeddedFleet(std::function<void(ServerOptions&)> configure, int copies = 1)
      : configure_(std::move(configure)),
        ports_(Must(LoopbackFleet::Reserve(2, copies))),
        servers_(config().size()) {
    for (int id = 0; id < config().size(); ++id) Start(id);
  }

  void Start(int id) {
    // Unless a test says otherwise, a primary stays where the test has put it.
    ServerOptions options{.fleet = config(), .server_id = id, .rebalance_after = {}};
    configure_(options);
    servers_[id] = Must(Server::Start(std::move(options)));
  }

  Server& server(int id) { return *servers_[id]; }
  void Stop(int id) { servers_[id].reset(); }

  const FleetConfig& config() const { return ports_.config; }
  Client Connect(const ClientOptions& options = {}) const {
    return Must(Client::Connect(config(), options));
  }

 private:
  const std::function<void(ServerOptions&)> configure_;
  const LoopbackFleet ports_;
  std::vector<std::unique_ptr<Server>> servers_;
};

}  // namespace rowfleet
