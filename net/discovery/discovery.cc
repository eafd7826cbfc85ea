#include "net/discovery/discovery.h"

#include "net/host/copy_placement.h"
#include "net/rpc/typed_call.h"
#include "net/wire/handshake.h"

namespace rowfleet {
namespace {

absl::StatusOr<v1::ServerInfo> AskOnce(const Address& server, const v1::Greeting& greeting,
                                       const Credentials& credentials, Time deadline) {
  Poller poller;
  Channel channel(poller, server, credentials);
  return Invoke(channel, methods::kDescribe, {greeting}, {deadline});
}

absl::StatusOr<FleetConfig> AskForFleet(const Address& server, const v1::Greeting& greeting,
                                        const Credentials& credentials, Time deadline) {
  const absl::StatusOr<v1::ServerInfo> info = AskOnce(server, greeting, credentials, deadline);
  if (IsOutage(info.status()) || absl::IsDeadlineExceeded(info.status())) {
    return Unavailable(info.status().message());
  }
  RF_RETURN_IF_ERROR(info.status());
  FleetConfig fleet{.copies = std::max(info->copies(), 1),
                    .placement = {info->placement().begin(), info->placement().end()}};
  for (const std::string& address : info->addresses()) {
    RF_ASSIGN_OR_RETURN(fleet.servers.emplace_back(), Address::Parse(address));
  }
  RF_RETURN_IF_ERROR(fleet.Check());
  return fleet;
}

}  // namespace

absl::StatusOr<FleetConfig> DiscoverFleet(const Address& server, const Credentials& credentials,
                                          Time deadline) {
  return AskForFleet(server, PlainGreeting(), credentials, deadline);
}

absl::StatusOr<FleetConfig> DiscoverCopies(const FleetConfig& machines,
                                           const Credentials& credentials, Duration patience,
                                           Time deadline) {
  constexpr int kMostAsked = 4;
  // Only a running fleet knows which placement it has, where there is a choice.
  if (machines.copies > 1 && SpreadCopies(machines).placement.empty()) return machines;
  const v1::Greeting greeting = MakeGreeting(machines);
  const auto ask = [&](const Address& server) {
    return AskForFleet(server, greeting, credentials, std::min(deadline, After(patience)));
  };
  absl::Status silence;
  for (const int line : LinesOnDifferentHosts(machines, kMostAsked)) {
    absl::StatusOr<FleetConfig> fleet = ask(machines.servers[machines.ServerOf(line, 0)]);
    if (!absl::IsUnavailable(fleet.status())) return fleet;
    silence.Update(fleet.status());
  }
  // If there are backups, the first machine has one at the next port. Whatever else is there fails
  // the greeting.
  if (const absl::StatusOr<FleetConfig> two = machines.WithCopies(2); two.ok()) {
    absl::StatusOr<FleetConfig> fleet = ask(two->servers[1]);
    if (fleet.ok()) return fleet;
  }
  return silence;
}

std::optional<Duration> TimeSinceSaving(const Address& server, const Credentials& credentials,
                                        Duration patience) {
  const absl::StatusOr<v1::ServerInfo> info =
      AskOnce(server, PlainGreeting(), credentials, After(std::min(patience, kDirectiveTimeout)));
  if (!info.ok() || !info->has_ms_since_saving()) return std::nullopt;
  return Duration(info->ms_since_saving());
}

}  // namespace rowfleet
