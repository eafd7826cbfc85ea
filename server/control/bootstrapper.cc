#include "server/control/bootstrapper.h"

#include "server/control/catalogue.h"
#include "server/control/membership_codec.h"
#include "server/replica/server_handshake.h"

namespace rowfleet {

Bootstrapper::Bootstrapper(ReplicaManager& manager, const FleetConfig& fleet,
                           StatusCallback on_status)
    : manager_(manager),
      server_(manager.server()),
      fleet_(fleet),
      on_status_(std::move(on_status)),
      peers_(fleet, server_.credentials) {}

void Bootstrapper::Try() {
  const absl::StatusOr<std::vector<v1::ServerInfo>> servers = FindEmptyFleet();
  if (servers.ok()) {
    on_status_(absl::OkStatus());
    const absl::Status status = FormFleet(*servers);
    return on_status_(status.ok() ? status : Unavailable(status.message()));
  }
  // A server that has lost its rows keeps running, to tell clients so. One that cannot start shuts
  // down.
  const bool may_pass = absl::IsUnavailable(servers.status()) ||
                        absl::IsDataLoss(servers.status()) ||
                        manager_.Info().state() == v1::ServerInfo::STATE_LOST;
  may_pass ? on_status_(servers.status()) : server_.shutdown.Request(servers.status());
}

absl::StatusOr<std::vector<v1::ServerInfo>> Bootstrapper::FindEmptyFleet() {
  const auto replies =
      peers_.Ask(peers_.All(), methods::kDescribe, {MakeServerGreeting(server_)}, Limit());
  std::vector<v1::ServerInfo> servers;
  absl::Status refusal;
  absl::Status silence;
  bool has_partition_zero = false;
  for (int id = 0; id < fleet_.size(); ++id) {
    const absl::StatusOr<v1::ServerInfo>& server = replies[id];
    const bool has_no_process = IsRefusal(server.status()) && Clock::now() - started_ > kLossAfter;
    if (fleet_.PartitionOf(id) == 0)
      has_partition_zero |= server.ok() ? HoldsCopy(*server) : !has_no_process;
    if (!server.ok()) {
      (absl::IsUnavailable(server.status()) ? silence : refusal).Update(server.status());
    } else if (server->server_id() != id) {
      refusal.Update(FailedPrecondition("server ", server->server_id(), " answers at ",
                                        fleet_.servers[id].ToString(), ", which is server ", id,
                                        "'s address"));
    } else {
      servers.push_back(*server);
    }
  }
  if (const auto holder = std::ranges::find_if(servers, HoldsCopy); holder != servers.end()) {
    return OnLivingFleet(*holder, has_partition_zero);
  }
  RF_RETURN_IF_ERROR(refusal);
  RF_RETURN_IF_ERROR(silence);
  return servers;
}

absl::Status Bootstrapper::OnLivingFleet(const v1::ServerInfo& holder, bool has_partition_zero) {
  if (has_partition_zero) return Unavailable("server 0 is rejoining");
  if (fleet_.copies > 1) return EveryCopyIsGone(0);
  v1::Directive living;  // It has no key, so no real directive matches it later.
  living.set_generation(holder.generation());
  while (living.incarnations_size() < fleet_.size()) living.add_incarnations(0);
  living.set_open(true);
  manager_.Direct(living);
  return DataLoss("server 0 has restarted, and partition 0 and the list of tables are lost;",
                  " restart all servers to begin afresh");
}

absl::Status Bootstrapper::FormFleet(const std::vector<v1::ServerInfo>& servers) {
  v1::DecisionsImage decisions;
  v1::Directive& first = *decisions.mutable_directive();
  first.set_generation(RandomId());
  first.set_key(RandomId());
  if (!fleet_.placement.empty()) first.add_enabled_features(kSpreadCopies);
  for (const v1::ServerInfo& server : servers) first.add_incarnations(server.incarnation());
  // Client ids start at random, so that an id which a raw client makes up is never given to a real
  // one.
  first.set_next_client_id(RandomId() / 4 + (uint64_t{1} << 62));
  RF_RETURN_IF_ERROR(StoreFirstViews(first));
  RF_RETURN_IF_ERROR(TellAll(first));

  RF_ASSIGN_OR_RETURN(PrimaryLease lease, manager_.AwaitPrimaryLease(Limit()));
  const ControllerContext context{server_, fleet_, std::move(lease)};
  ClusterStatePublisher publisher(context, decisions, nullptr);
  absl::Status preloaded = Catalogue(context, publisher, nullptr).Preload(server_.options);
  if (preloaded.ok()) return Open(context.lease, publisher);
  if (!IsOutage(preloaded) && !absl::IsDataLoss(preloaded)) publisher.EndFleet(peers_, preloaded);
  return preloaded;
}

absl::Status Bootstrapper::StoreFirstViews(const v1::Directive& directive) {
  if (fleet_.copies == 1) return absl::OkStatus();
  const std::unique_ptr<ViewStore> store = ViewStore::Open(
      *ViewStoreOf(server_.options), server_.view_store_credentials, server_.shutdown.requested());
  for (int partition = 0; partition < fleet_.partitions(); ++partition) {
    const ViewKey key{Generation{directive.generation()}, partition};
    RF_RETURN_IF_ERROR(store->Access(key, FirstView(fleet_, directive, partition)).status());
  }
  return absl::OkStatus();
}

absl::Status Bootstrapper::TellAll(const v1::Directive& directive) {
  absl::Status readiness;
  for (const auto& server : peers_.Ask(peers_.All(), methods::kDirect, {directive}, Limit())) {
    readiness.Update(server.status());
    if (!server.ok()) continue;
    if (server->generation() != directive.generation()) {
      return Aborted("server ", server->server_id(), ", which has restarted");
    }
    if (directive.preloaded() && server->in_sync_size() < fleet_.copies) {
      readiness.Update(Unavailable("the backups of partition ", server->partition()));
    }
  }
  return readiness;
}

absl::Status Bootstrapper::Open(const PrimaryLease& lease, ClusterStatePublisher& publisher) {
  RF_RETURN_IF_ERROR(publisher.Decide(
      [](v1::DecisionsImage& decisions) { decisions.mutable_directive()->set_preloaded(true); }));
  RF_ASSIGN_OR_RETURN(v1::Directive directive, publisher.NextDirective());
  for (Duration pause(10);; pause = std::min(pause * 5 / 4, Duration(250))) {
    const absl::Status readiness = TellAll(directive);
    if (readiness.ok()) break;
    on_status_(readiness);
    if (absl::IsAborted(readiness) || server_.shutdown.requested().WaitUntil(After(pause)))
      return readiness;
  }

  const ServerOptions& options = server_.options;
  const Membership nobody(options.num_clients, options.client_timeout,
                          ClientId{directive.next_client_id()});
  v1::LogEntry members;
  members.set_members(MembershipCodec::Encode(nobody).SerializeAsString());
  RF_RETURN_IF_ERROR(lease.replica->ReplicateControllerState(lease.id, members, Limit()));
  RF_RETURN_IF_ERROR(publisher.Decide(
      [](v1::DecisionsImage& decisions) { decisions.mutable_directive()->set_open(true); }));
  // A server that misses this call hears from the controller, or from its primary.
  RF_ASSIGN_OR_RETURN(directive, publisher.NextDirective());
  peers_.Ask(peers_.All(), methods::kDirect, {directive}, Limit());
  return absl::OkStatus();
}

}  // namespace rowfleet
