#include "server/control/cluster_state_publisher.h"

#include "server/control/sessions.h"

namespace rowfleet {

ClusterStatePublisher::ClusterStatePublisher(const ControllerContext& context,
                                             v1::DecisionsImage decisions, Sessions* sessions)
    : context_(context),
      sessions_(sessions),
      resolver_(context.fleet, context.server.credentials),
      decisions_(std::move(decisions)),
      bandwidths_(context.fleet.partitions()) {
  const v1::Directive& directive = decisions_.directive();
  resolver_.Follow(Generation{directive.generation()});
  for (int partition = 0; partition < context.fleet.partitions(); ++partition) {
    const replication::View first = FirstView(context.fleet, directive, partition);
    resolver_.Learn({first.primary.server, first.primary.incarnation, first.term});
  }
}

absl::Status ClusterStatePublisher::TakeOver() {
  constexpr uint64_t kVersionsPerController = uint64_t{1} << 40;
  return Decide([](v1::DecisionsImage& decisions) {
    v1::Directive& directive = *decisions.mutable_directive();
    directive.set_version(directive.version() + kVersionsPerController);
    directive.set_settled_change(directive.settled_change() + 1);
  });
}

v1::DecisionsImage ClusterStatePublisher::decisions() const {
  MutexLock lock(mutex_);
  return decisions_;
}

void ClusterStatePublisher::Inspect(
    const std::function<void(const v1::DecisionsImage&)>& read) const {
  MutexLock lock(mutex_);
  read(decisions_);
}

bool ClusterStatePublisher::IsKnownEverywhere(TableId table) const {
  MutexLock lock(mutex_);
  return Raw(table) <= last_published_table_ && silent_since_.empty();
}

absl::Status ClusterStatePublisher::Decide(const std::function<void(v1::DecisionsImage&)>& change) {
  MutexLock deciding(decide_mutex_);
  v1::DecisionsImage next = decisions();
  change(next);
  v1::LogEntry entry;
  entry.set_decisions(next.SerializeAsString());
  const PrimaryLease& lease = context_.lease;
  RF_RETURN_IF_ERROR(
      lease.replica->ReplicateControllerState(lease.id, entry, context_.Limit(kLongestWait)));
  MutexLock lock(mutex_);
  decisions_ = std::move(next);
  return absl::OkStatus();
}

absl::StatusOr<v1::Directive> ClusterStatePublisher::NextDirective() {
  v1::Directive directive;
  {
    // The live clients are read under the lock, so that a higher version never has an older list.
    MutexLock lock(mutex_);
    directive = decisions_.directive();
    directive.set_version(directive.version() + ++directives_);
    if (sessions_ == nullptr) return directive;
    const LiveClients live_clients = sessions_->live_clients();
    directive.set_next_client_id(Raw(live_clients.next));
    for (const ClientId client : live_clients.ids) directive.add_live_clients(Raw(client));
  }
  RF_RETURN_IF_ERROR(sessions_->ReplicateMembership());
  return directive;
}

v1::SessionReply ClusterStatePublisher::SessionInfo() const {
  v1::SessionReply reply;
  reply.set_insecure(context_.server.options.insecure);
  reply.set_mutual_tls(context_.server.options.mutual_tls);
  for (int partition = 0; partition < context_.fleet.partitions(); ++partition) {
    const PrimaryResolver::Primary primary = resolver_.Find(partition);
    v1::SessionReply::Primary& told = *reply.add_primaries();
    told.set_server_id(primary.server);
    told.set_incarnation(Raw(primary.incarnation));
    told.set_reign(primary.term);
  }
  MutexLock lock(mutex_);
  reply.set_generation(decisions_.directive().generation());
  *reply.mutable_incarnations() = decisions_.directive().incarnations();
  return reply;
}

std::vector<double> ClusterStatePublisher::bandwidths() const {
  MutexLock lock(mutex_);
  return bandwidths_;
}

std::vector<int> ClusterStatePublisher::Primaries() const {
  std::vector<int> servers(context_.fleet.partitions());
  for (int p = 0; p < std::ssize(servers); ++p) servers[p] = resolver_.Find(p).server;
  return servers;
}

WaitLimit ClusterStatePublisher::WhilePrimaries(const std::vector<int>& servers, Duration wait) {
  return context_.Limit(wait, [this, servers, since = Clock::now()] {
    absl::Status status;
    for (const int server : servers) status.Update(resolver_.NoteSilence(server, since));
    return status;
  });
}

absl::Status ClusterStatePublisher::Broadcast(FleetChannels& peers) {
  uint64_t last_table = 0;  // The directive is made later, so it covers at least this one.
  Inspect([&](const v1::DecisionsImage& decisions) { last_table = decisions.last_table_id(); });
  RF_ASSIGN_OR_RETURN(const v1::Directive directive, NextDirective());
  const std::vector<int> servers = Primaries();
  absl::Status silence;
  absl::Status loss;
  int partition = 0;
  for (const auto& reply : peers.Ask(servers, methods::kDirect, {directive},
                                     WhilePrimaries(servers, kDirectiveTimeout))) {
    const absl::Status status = CheckHeard(partition++, reply, directive);
    (absl::IsDataLoss(status) ? loss : silence).Update(status);
  }
  RF_RETURN_IF_ERROR(silence);
  RF_RETURN_IF_ERROR(loss);
  MutexLock lock(mutex_);
  last_published_table_ = std::max(last_published_table_, last_table);
  return absl::OkStatus();
}

absl::Status ClusterStatePublisher::CheckHeard(int partition,
                                               const absl::StatusOr<v1::ServerInfo>& reply,
                                               const v1::Directive& directive) {
  using v1::ServerInfo;
  if (reply.ok()) resolver_.Learn(*reply);
  // Only the primary's reply counts, as a backup may have applied the directive before its primary
  // has.
  if (reply.ok() && reply->generation() == directive.generation() &&
      reply->directive_version() >= directive.version() &&
      (reply->state() == ServerInfo::STATE_SERVING || !directive.open())) {
    MutexLock lock(mutex_);
    silent_since_.erase(partition);
    bandwidths_[partition] = reply->bandwidth();
    return absl::OkStatus();
  }
  RF_RETURN_IF_ERROR(resolver_.NoteFailure(partition));
  if (MutexLock lock(mutex_);
      Clock::now() - silent_since_.emplace(partition, Clock::now()).first->second > kLossAfter) {
    RF_RETURN_IF_ERROR(resolver_.Explain(partition, absl::OkStatus()));
  }
  if (!reply.ok()) return Unavailable(reply.status().message());
  if (context_.fleet.copies > 1) return Unavailable("partition ", partition, " is failing over");
  return DataLoss("server ", partition, " has restarted, and the rows of partition ", partition,
                  " are lost; restart all servers to begin afresh");
}

absl::Status ClusterStatePublisher::Stage(FleetChannels& peers, uint64_t number,
                                          std::vector<v1::Change> parts) {
  const v1::Directive directive = decisions().directive();
  parts[0].set_generation(directive.generation());
  parts[0].set_key(directive.key());
  parts[0].set_number(number);
  const std::vector<int> servers = Primaries();
  absl::Status status;
  for (const auto& result :
       peers.Ask(servers, methods::kStage, parts, WhilePrimaries(servers, kLongestChange))) {
    status.Update(result.status());
  }
  return status;
}

void ClusterStatePublisher::EndFleet(FleetChannels& peers, const absl::Status& reason) {
  v1::Directive directive = decisions().directive();
  directive.set_end(true);
  directive.set_end_error(MessageOf(reason));
  std::vector<int> others = peers.All();
  std::erase(others, context_.server.options.server_id);
  // This wait is not bound to the controller's lease, which ends as soon as the backups stop.
  peers.Ask(others, methods::kDirect, {directive}, {After(kDirectiveTimeout)});
  context_.server.shutdown.Request(AsFleetsEnd(reason));
}

}  // namespace rowfleet
