#include "net/wire/handshake.h"

#include <algorithm>

#include "base/status.h"
#include "net/host/copy_placement.h"
#include "net/wire/features.h"
#include "net/wire/protocol.h"

namespace rowfleet {

v1::Greeting PlainGreeting() {
  v1::Greeting greeting;
  greeting.set_protocol_version(kProtocolVersion);
  for (const std::string& feature : OwnFeatures()) greeting.add_features(feature);
  return greeting;
}

v1::Greeting MakeGreeting(const FleetConfig& config) {
  v1::Greeting greeting = PlainGreeting();
  for (int machine = 0; machine < config.partitions(); ++machine) {
    greeting.add_addresses(config.servers[config.ServerOf(machine, 0)].ToString());
  }
  if (config.copies > 1) greeting.set_copies(config.copies);
  return greeting;
}

absl::Status CheckGreeting(const v1::Greeting& greeting, const FleetConfig& config, int server_id) {
  if (greeting.addresses().empty()) return absl::OkStatus();
  const std::string caller =
      greeting.has_server_id() ? Cat("server ", greeting.server_id()) : "the client";
  const std::string problem = Cat(caller, " and server ", server_id, " have different ip_configs");
  const int shared = std::min(greeting.addresses_size(), config.partitions());
  for (int i = 0; i < shared; ++i) {
    const std::string own = config.servers[config.ServerOf(i, 0)].ToString();
    if (greeting.addresses(i) != own) {
      return FailedPrecondition(problem, ": server ", config.ServerOf(i, 0), " is ",
                                Quote(greeting.addresses(i)), " in the first and ", Quote(own),
                                " in the second; give every process the same file");
    }
  }
  if (greeting.addresses_size() != config.partitions()) {
    return FailedPrecondition(problem, ": the first lists ", greeting.addresses_size(),
                              " servers and the second ", config.partitions(),
                              "; give every process the same file");
  }
  if (greeting.copies() != 0 && greeting.copies() != config.copies) {
    return FailedPrecondition(caller, " has --copies ", greeting.copies(), ", and server ",
                              server_id, " has ", config.copies);
  }
  const bool claims_placement = greeting.has_server_id() || greeting.has_spread_copies();
  if (!claims_placement || greeting.spread_copies() == !config.placement.empty()) {
    return absl::OkStatus();
  }
  const std::string own = Cat("server ", server_id);
  return greeting.spread_copies() ? PlacementsDiffer(caller, own) : PlacementsDiffer(own, caller);
}

v1::ServerInfo ForCaller(const v1::Greeting& greeting, const FleetConfig& config,
                         v1::ServerInfo info) {
  if (config.placement.empty()) return info;
  if (HasFeature(greeting.features(), kSpreadCopies)) {
    info.mutable_placement()->Assign(config.placement.begin(), config.placement.end());
    return info;
  }
  for (int id = 0; id < config.size(); ++id) {
    info.set_addresses(RotatedIdOf(config, id), config.servers[id].ToString());
  }
  info.set_server_id(RotatedIdOf(config, info.server_id()));
  for (int32_t& id : *info.mutable_in_sync()) id = RotatedIdOf(config, id);
  google::protobuf::Map<int32_t, uint64_t> lags;
  for (const auto& [id, lag] : info.lags()) lags[RotatedIdOf(config, id)] = lag;
  info.mutable_lags()->swap(lags);
  return info;
}

absl::Status PlacementsDiffer(std::string_view spreads, std::string_view rotates) {
  return FailedPrecondition(
      spreads, " spreads the copies over the hosts, and ", rotates,
      " places them as earlier releases do; start a server of this release while the others answer,"
      " so that it takes on their placement; one of an earlier release cannot join a spread fleet");
}

}  // namespace rowfleet
