#pragma once

#include <map>
#include <string>

#include "net/discovery/primary_resolver.h"
#include "net/rpc/rpc_client.h"

namespace rowfleet::collective {

// What a node needs from its client in order to reach the servers.
struct FleetAccess {
  PrimaryResolver& resolver;
  Generation generation;
  Credentials credentials;
  Duration outage_timeout;  // This and `timeout` are as in ClientOptions.
  Duration timeout;
};

// A node's connections to the servers. They share a poller with its links to other nodes.
class ServerChannels {
 public:
  // `poller` must outlive this object.
  ServerChannels(FleetAccess access, Poller& poller)
      : access_(std::move(access)), poller_(poller) {}

  const FleetAccess& access() const { return access_; }

  Channel& To(int server) {
    const Address& address = access_.resolver.fleet().servers[server];
    return channels_.try_emplace(server, poller_, address, access_.credentials).first->second;
  }

 private:
  const FleetAccess access_;
  Poller& poller_;
  std::map<int, Channel> channels_;
};

}  // namespace rowfleet::collective
