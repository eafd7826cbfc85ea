#include "server/director.h"

#include "server/sessions.h"

namespace rowfleet {

Director::Director(const Office& office, v1::DecisionsImage decisions, Sessions* sessions)
    : office_(office),
      sessions_(sessions),
      locator_(office.fleet, office.server.credentials),
      decisions_(std::move(decisions)),
      bandwidths_(office.fleet.partitions()) {
  const v1::Directive& directive = decisions_.directive();
  locator_.Follow(Generation{directive.generation()});
  for (int partition = 0; partition < office.fleet.partitions(); ++partition) {
    const replication::View first = FirstView(office.fleet, directive, partition);
    locator_.Learn({first.primary.server, first.primary.incarnation, first.reign});
  }
}

absl::Status Director::TakeOver() {
  constexpr uint64_t kVersionsPerLeader = uint64_t{1} << 40;
  return Decide([](v1::DecisionsImage& decisions) {
    v1::Directive& directive = *decisions.mutable_directive();
    directive.set_version(directive.version() + kVersionsPerLeader);
    directive.set_settled_change(directive.settled_change() + 1);
  });
}

v1::DecisionsImage Director::decisions() const {
  MutexLock lock(mutex_);
  return decisions_;
}

absl::Status Director::Decide(const std::function<void(v1::DecisionsImage&)>& change) {
  v1::DecisionsImage next = decisions();
  change(next);
  v1::LogEntry entry;
  entry.set_decisions(next.SerializeAsString());
  const Tenure& tenure = office_.tenure;
  RF_RETURN_IF_ERROR(tenure.copy->Save(tenure.term, entry, office_.Limit(kLongestWait)));
  MutexLock lock(mutex_);
  decisions_ = std::move(next);
  return absl::OkStatus();
}

absl::StatusOr<v1::Directive> Director::NextDirective() {
  v1::Directive directive;
  {
    // The roster is read under the lock, so that a higher version never has an older one.
    MutexLock lock(mutex_);
    directive = decisions_.directive();
    directive.set_version(directive.version() + ++directives_);
    if (sessions_ == nullptr) return directive;
    const Roster roster = sessions_->roster();
    directive.set_next_client_id(Raw(roster.next));
    for (const ClientId client : roster.live) directive.add_live_clients(Raw(client));
  }
  RF_RETURN_IF_ERROR(sessions_->Settle());
  return directive;
}

v1::SessionReply Director::Welcome() const {
  v1::SessionReply reply;
  reply.set_insecure(office_.server.options.insecure);
  reply.set_mutual_tls(office_.server.options.mutual_tls);
  for (int partition = 0; partition < office_.fleet.partitions(); ++partition) {
    const Locator::Primary primary = locator_.Find(partition);
    v1::SessionReply::Primary& told = *reply.add_primaries();
    told.set_server_id(primary.server);
    told.set_incarnation(Raw(primary.incarnation));
    told.set_reign(primary.reign);
  }
  MutexLock lock(mutex_);
  reply.set_generation(decisions_.directive().generation());
  *reply.mutable_incarnations() = decisions_.directive().incarnations();
  return reply;
}

std::vector<double> Director::bandwidths() const {
  MutexLock lock(mutex_);
  return bandwidths_;
}

std::vector<int> Director::Primaries() const {
  std::vector<int> servers(office_.fleet.partitions());
  for (int p = 0; p < std::ssize(servers); ++p) servers[p] = locator_.Find(p).server;
  return servers;
}

WaitLimit Director::WhilePrimaries(const std::vector<int>& servers, Duration wait) {
  return office_.Limit(wait, [this, servers, since = Clock::now()] {
    absl::Status status;
    for (const int server : servers) status.Update(locator_.NoteSilence(server, since));
    return status;
  });
}

absl::Status Director::Broadcast(Peers& peers) {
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
  return silence.ok() ? loss : silence;
}

absl::Status Director::CheckHeard(int partition, const absl::StatusOr<v1::ServerInfo>& reply,
                                  const v1::Directive& directive) {
  using v1::ServerInfo;
  if (reply.ok()) locator_.Learn(*reply);
  // A backup may have applied it before its primary has.
  if (reply.ok() && reply->generation() == directive.generation() &&
      reply->directive_version() >= directive.version() &&
      (reply->state() == ServerInfo::STATE_SERVING || !directive.open())) {
    MutexLock lock(mutex_);
    silent_since_.erase(partition);
    bandwidths_[partition] = reply->bandwidth();
    return absl::OkStatus();
  }
  RF_RETURN_IF_ERROR(locator_.NoteFailure(partition));
  if (MutexLock lock(mutex_);
      Clock::now() - silent_since_.emplace(partition, Clock::now()).first->second > kLossAfter) {
    RF_RETURN_IF_ERROR(locator_.Explain(partition, absl::OkStatus()));
  }
  if (!reply.ok()) return Unavailable(reply.status().message());
  if (office_.fleet.copies > 1) return Unavailable("partition ", partition, " is failing over");
  return DataLoss("server ", partition, " has restarted, and the rows of partition ", partition,
                  " are lost; restart all servers to begin afresh");
}

absl::Status Director::Stage(Peers& peers, uint64_t number, std::vector<v1::Change> parts) {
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

absl::StatusOr<std::vector<v1::SavedShard>> Director::SaveShards(
    Peers& peers, const v1::SaveShardRequest& request) {
  const std::vector<int> servers = Primaries();
  std::vector<v1::SavedShard> shards;
  for (auto& result : peers.Ask(servers, methods::kSaveShard, {request},
                                WhilePrimaries(servers, kLongestChange))) {
    RF_ASSIGN_OR_RETURN(shards.emplace_back(), std::move(result));
  }
  return shards;
}

void Director::EndFleet(Peers& peers, const absl::Status& reason) {
  v1::Directive directive = decisions().directive();
  directive.set_end(true);
  directive.set_end_error(MessageOf(reason));
  std::vector<int> others = peers.All();
  std::erase(others, office_.server.options.server_id);
  // Not bound to the office, which is over as soon as the backups stop.
  peers.Ask(others, methods::kDirect, {directive}, {After(kDirectiveTimeout)});
  office_.server.lifetime.End(AsFleetsEnd(reason));
}

}  // namespace rowfleet
