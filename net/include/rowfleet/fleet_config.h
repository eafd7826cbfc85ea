// Where a fleet's servers are.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

inline constexpr int kDefaultPort = 30050;
inline constexpr int kMaxCopies = 16;

struct Address {
  std::string host;  // A name in lower case, or an IP address in its shortest form.
  int port = kDefaultPort;

  // From "host", "host:port", "[ipv6]:port" or a bare IPv6 address.
  static absl::StatusOr<Address> Parse(std::string_view text, int default_port = kDefaultPort);

  // "host:port", or "[ipv6]:port".
  std::string ToString() const;

  friend bool operator==(const Address&, const Address&) = default;
};

struct FleetConfig {
  // Server m * copies + k is the k-th on machine m. With one copy, server m holds partition m.
  std::vector<Address> servers;
  int copies = 1;
  // The partition of each server, or empty if copy k of partition m is on machine m + k. Leave it
  // empty: servers choose it so that copies are on different hosts, and clients learn it from them.
  std::vector<int> placement = {};

  // From DGL's ip_config: a machine to a line, as "host", "host port" or "host:port".
  static absl::StatusOr<FleetConfig> Parse(std::string_view text);
  static absl::StatusOr<FleetConfig> Load(const std::string& path);

  // With `count` servers on each machine, on consecutive ports. A client need not call it: it
  // learns the number from the fleet.
  absl::StatusOr<FleetConfig> WithCopies(int count) const;

  // An error unless there are `copies` servers for each of one or more machines, and the placement
  // gives each partition one server for each copy.
  absl::Status Check() const;

  int size() const { return static_cast<int>(servers.size()); }
  int partitions() const { return size() / copies; }

  // Copy 0 of partition m is on machine m, and starts as its primary. Copy k is the k-th server of
  // some machine.
  int ServerOf(int partition, int copy) const {
    if (placement.empty() || copy == 0) return (partition + copy) % partitions() * copies + copy;
    int server = copy;
    while (placement[server] != partition) server += copies;
    return server;
  }
  int PartitionOf(int server) const {
    if (!placement.empty()) return placement[server];
    return (server / copies + (partitions() - 1) * (server % copies)) % partitions();
  }

  // The machines' lines, which Parse() reads back.
  std::string ToString() const;

  friend bool operator==(const FleetConfig&, const FleetConfig&) = default;
};

}  // namespace rowfleet
