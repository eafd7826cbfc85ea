// This host's addresses and ports.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

std::string HostName();

// The same for all processes to which "localhost" means the same, and different for all others.
std::string LoopbackIdentity();

// The IP addresses of a name, or of an address in any notation.
absl::StatusOr<std::vector<std::string>> Resolve(const std::string& host);

bool IsIpAddress(const std::string& host);
bool IsLoopback(const std::string& ip);

// The addresses that this host had when this object was constructed.
class ThisHost {
 public:
  ThisHost();

  const std::set<std::string>& ips() const { return ips_; }
  bool HasIp(const std::string& ip) const;

  // False too for a name that does not resolve.
  bool IsNamed(const std::string& host) const;

 private:
  std::set<std::string> ips_;
};

// A TCP socket bound to an IP address and port, as gRPC would bind it. Port 0 takes a free one.
// While the socket is open and does not listen, the system gives that port to nobody who asks for
// a free one, yet a server that names it can listen on it.
absl::StatusOr<UniqueFd> BindTcp(const Address& address);

// A socket that listens at an IP address, and whose accept() never waits. "0.0.0.0" and "::" each
// take connections of both kinds, where the host has both.
absl::StatusOr<UniqueFd> ListenTcp(const Address& address);

// The IP address and port at the other end of a connection, with IPv4 written as such. The host
// is empty if the connection has been reset.
Address PeerOf(int connection);

// Whether `name`, such as "ipv4:10.0.0.1:4000", is what gRPC calls the peer at `address`.
bool IsGrpcNameOf(const Address& address, std::string_view name);

// This host's IP address on the way to the fleet, where its servers' neighbours can reach it too.
absl::StatusOr<std::string> IpTowards(const FleetConfig& fleet);

int PortOf(const UniqueFd& socket);

// The fleet's default coordinator: server 0's host, at the next port that no server there uses.
Address DefaultCoordinator(const FleetConfig& fleet);

// A fleet on free loopback ports, which stay reserved for as long as this lives. With several
// copies that includes the coordinator's.
struct LoopbackFleet {
  static absl::StatusOr<LoopbackFleet> Reserve(int partitions, int copies = 1);

  FleetConfig config;
  std::vector<UniqueFd> reservations;
};

}  // namespace rowfleet
