#include "cli/fleet_snapshot.h"

#include <algorithm>

#include "net/discovery/discovery.h"
#include "net/discovery/primary_resolver.h"
#include "net/rpc/fleet_channels.h"
#include "net/wire/handshake.h"

namespace rowfleet {

using v1::ServerInfo;

FleetSnapshot FleetSnapshot::Take(const FleetConfig& machines, const Credentials& credentials) {
  constexpr Duration kTimeout = std::chrono::seconds(2);
  FleetSnapshot snapshot;
  snapshot.fleet = DiscoverCopies(machines, credentials, kTimeout / 2).value_or(machines);
  FleetChannels peers(snapshot.fleet, credentials);
  snapshot.servers =
      peers.Ask(peers.All(), methods::kDescribe, {MakeGreeting(snapshot.fleet)}, {After(kTimeout)});
  snapshot.tables = Unavailable("partition 0 has no primary");
  if (const ServerInfo* controller = snapshot.PrimaryOf(0)) {
    snapshot.tables = peers.Ask({controller->server_id()}, methods::kListTables,
                                {v1::ListTablesRequest()}, {After(kTimeout)})[0];
  }
  return snapshot;
}

const ServerInfo* FleetSnapshot::PrimaryOf(int partition) const {
  const ServerInfo* primary = nullptr;
  for (int copy = 0; copy < fleet.copies; ++copy) {
    const int id = fleet.ServerOf(partition, copy);
    const absl::StatusOr<ServerInfo>& server = servers[id];
    if (server.ok() && server->server_id() == id && server->state() == ServerInfo::STATE_SERVING &&
        (primary == nullptr || server->reign() > primary->reign())) {
      primary = &*server;
    }
  }
  return primary;
}

bool FleetSnapshot::IsInSync(int server) const {
  const absl::StatusOr<ServerInfo>& own = servers[server];
  if (!own.ok()) return false;
  const ServerInfo* primary = PrimaryOf(fleet.PartitionOf(server));
  return primary == &*own ||
         (own->state() == ServerInfo::STATE_BACKUP &&
          (primary == nullptr || std::ranges::count(primary->in_sync(), server) > 0));
}

bool FleetSnapshot::IsLost(int partition) const {
  for (int copy = 0; copy < fleet.copies; ++copy) {
    const absl::StatusOr<ServerInfo>& server = servers[fleet.ServerOf(partition, copy)];
    if (!server.ok() || HoldsCopy(*server)) return false;
    if (server->state() == ServerInfo::STATE_STARTING && server->generation() != 0) return false;
  }
  return std::ranges::any_of(servers, [](const auto& server) {
    return server.ok() && server->state() != ServerInfo::STATE_STARTING;
  });
}

absl::Status FleetSnapshot::CheckAnswered() const {
  const bool any = std::ranges::any_of(servers, [](const auto& server) { return server.ok(); });
  return any ? absl::OkStatus() : Annotate(servers[0].status(), "no server answered");
}

bool FleetSnapshot::IsWhole() const {
  for (int id = 0; id < fleet.size(); ++id) {
    if (!IsInSync(id) || PrimaryOf(fleet.PartitionOf(id)) == nullptr) return false;
  }
  return tables.ok();
}

}  // namespace rowfleet
