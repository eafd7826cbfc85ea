#include "server/replica/server_handshake.h"

#include "base/status.h"
#include "net/host/copy_placement.h"
#include "net/rpc/fleet_channels.h"
#include "net/wire/handshake.h"
#include "server/replication/view_store/view_store.h"

namespace rowfleet {
namespace {

v1::Greeting GreetingFor(const ServerOptions& options) {
  v1::Greeting greeting = MakeGreeting(options.fleet);
  greeting.set_server_id(options.server_id);
  greeting.set_copies(options.fleet.copies);
  greeting.set_spread_copies(!options.fleet.placement.empty());
  greeting.set_min_copies(options.min_copies);
  greeting.set_mutual_tls(options.mutual_tls);
  if (options.fleet.copies > 1) greeting.set_view_store(ViewStoreOf(options)->ToString());
  return greeting;
}

}  // namespace

v1::Greeting MakeServerGreeting(const ServerContext& server) {
  v1::Greeting greeting = GreetingFor(server.options);
  greeting.mutable_features()->Assign(server.features.begin(), server.features.end());
  return greeting;
}

absl::Status CheckServerGreeting(const v1::Greeting& greeting, const ServerOptions& options) {
  if (greeting.has_mutual_tls() && greeting.mutual_tls() != options.mutual_tls) {
    return FailedPrecondition("only one of servers ", greeting.server_id(), " and ",
                              options.server_id, " has --mutual-tls");
  }
  if (greeting.view_store().empty()) return absl::OkStatus();
  const v1::Greeting own = GreetingFor(options);
  const auto differ = [&](const char* flag, const auto& theirs, const auto& ours) {
    return FailedPrecondition("server ", greeting.server_id(), " has ", flag, " ", theirs,
                              ", and server ", options.server_id, " has ", ours);
  };
  if (greeting.view_store() != own.view_store()) {
    return differ("--coordinator", Quote(greeting.view_store()), Quote(own.view_store()));
  }
  if (greeting.min_copies() == own.min_copies()) return absl::OkStatus();
  return differ("--min-copies", greeting.min_copies(), own.min_copies());
}

FleetConfig ChoosePlacement(const ServerOptions& options, const Credentials& credentials) {
  constexpr int kLinesAsked = 8;
  constexpr Duration kPatience = std::chrono::seconds(2);
  FleetConfig fleet = SpreadCopies(options.fleet);
  if (!HasFeature(OwnFeatures(), kSpreadCopies)) fleet.placement.clear();
  if (fleet.placement.empty()) return fleet;

  std::vector<int> others;
  for (const int line : LinesOnDifferentHosts(fleet, kLinesAsked)) {
    for (int copy = 0; copy < fleet.copies; ++copy) others.push_back(line * fleet.copies + copy);
  }
  std::erase(others, options.server_id);
  bool rotates = false;
  for (const absl::StatusOr<v1::ServerInfo>& other :
       FleetChannels(fleet, credentials)
           .Ask(others, methods::kDescribe, {MakeGreeting(fleet)}, {After(kPatience)})) {
    if (!other.ok()) continue;
    // A server that is in a generation knows. One that is starting, and rotates, may be of an
    // earlier release, which can do nothing else.
    const bool knows = other->generation() != 0;
    if (knows || other->placement().empty()) rotates = other->placement().empty();
    if (knows) break;
  }
  if (rotates) fleet.placement.clear();
  return fleet;
}

absl::Status CheckPlacementOf(const v1::Directive& directive, const ServerOptions& options) {
  const bool spreads = HasFeature(directive.enabled_features(), kSpreadCopies);
  if (spreads == !options.fleet.placement.empty()) return absl::OkStatus();
  const std::string own = Cat("server ", options.server_id);
  return spreads ? PlacementsDiffer("the fleet", own) : PlacementsDiffer(own, "the fleet");
}

}  // namespace rowfleet
