#include "net/wire/handshake.h"

#include <algorithm>

#include "base/status.h"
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
  return absl::OkStatus();
}

}  // namespace rowfleet
