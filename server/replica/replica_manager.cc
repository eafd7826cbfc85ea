#include "server/replica/replica_manager.h"

#include <unistd.h>

#include "base/log.h"
#include "net/discovery/primary_resolver.h"
#include "net/wire/handshake.h"
#include "server/replica/server_handshake.h"

namespace rowfleet {

using v1::ServerInfo;

ReplicaManager::ReplicaManager(ServerContext& server, const FleetConfig& dialled)
    : server_(server), options_(server.options), graph_(server, dialled), lease_renewer_([this] {
        if (server_.shutdown.requested().IsSet()) Stop();  // So that a backup takes over.
        if (const std::shared_ptr<PartitionReplica> replica = assignment().replica)
          replica->RenewLeases();
        if (graph_.schema().ok()) MaintainGraph();
        return options_.fleet.copies > 1 ? Duration(100) : Segment::kLease / 4;
      }) {}

void ReplicaManager::MaintainGraph() {
  const Assignment current = assignment();
  const Generation generation = current.generation_key.generation;
  graph_.Maintain(generation);
  if (current.replica == nullptr || options_.fleet.copies == 1) return;
  const v1::Directive directive = current.replica->state().directive();
  for (const bool outgoing : {false, true}) {
    if (HasFeature(directive.enabled_features(), outgoing ? kOutgoingEdges : kGraphFeature))
      graph_.Preload(IndexSpec::Plain(generation, outgoing));
  }
}

void ReplicaManager::Stop() {
  if (const std::shared_ptr<PartitionReplica> replica = assignment().replica) replica->Stop();
}

absl::Status ReplicaManager::LoadHandlersAndDevice() {
  RF_RETURN_IF_ERROR(server_.handlers.Add(options_.handlers));
  for (const std::string& path : options_.plugins) {
    RF_RETURN_IF_ERROR(Annotate(server_.handlers.Load(path), "the plugin ", Quote(path)));
  }
  RF_ASSIGN_OR_RETURN(const Device* device, server_.devices.Open(""));
  device_name_ = device->name();
  return absl::OkStatus();
}

ReplicaManager::Assignment ReplicaManager::assignment() const {
  MutexLock lock(mutex_);
  return assignment_;
}

absl::StatusOr<v1::ServerInfo> ReplicaManager::Describe(const v1::Greeting& greeting) {
  absl::Status agreement = CheckGreeting(greeting, options_.fleet, options_.server_id);
  agreement.Update(CheckServerGreeting(greeting, options_));
  if (const auto replica = assignment().replica; replica != nullptr && greeting.has_server_id()) {
    agreement.Update(replica->CheckMayJoin(
        greeting.server_id(), {greeting.features().begin(), greeting.features().end()}));
  }
  if (agreement.ok()) return ForCaller(greeting, options_.fleet, Info());
  // Neither of two starting servers can know whose file is right, so both stop.
  if (greeting.has_server_id() && assignment().generation_key.generation == Generation::kNone) {
    server_.shutdown.Request(agreement);
  }
  return agreement;
}

v1::ServerInfo ReplicaManager::Direct(const v1::Directive& directive) {
  const std::shared_ptr<PartitionReplica> replica = UpdateAssignment(directive);
  if (replica == nullptr || directive.end() || directive.version() == 0) return Info();
  // Errors are ignored, because the version in the reply tells whether the directive took effect.
  const WaitLimit limit = Limit(kDirectiveTimeout);
  if (const absl::StatusOr<LeaseId> lease_id = replica->AwaitLease(limit); lease_id.ok()) {
    replica->ApplyDirective(*lease_id, directive, limit).IgnoreError();
  }
  return Info(Detail::kWithoutTables);
}

std::shared_ptr<PartitionReplica> ReplicaManager::UpdateAssignment(const v1::Directive& directive) {
  if (directive.incarnations_size() != options_.fleet.size()) return nullptr;
  if (const absl::Status placed = CheckPlacementOf(directive, options_); !placed.ok()) {
    if (assignment().generation_key.generation == Generation::kNone)
      server_.shutdown.Request(placed);
    return nullptr;
  }
  const GenerationKey theirs{Generation{directive.generation()}, directive.key()};
  const bool named = directive.incarnations(options_.server_id) == Raw(server_.incarnation);
  MutexLock changing(assignment_mutex_);
  const Assignment before = assignment();
  Assignment now = before;
  if (theirs.generation != now.generation_key.generation && (named || directive.open()) &&
      !HoldsCopy(Info())) {
    if (now.replica != nullptr) now.replica->Stop();
    if (const ReplicatedLog* log = now.replica == nullptr ? nullptr : now.replica->log()) {
      highest_attempt_ = std::max(highest_attempt_, log->replication_state().highest_attempt);
    }
    now = {theirs};
  }
  if (theirs != now.generation_key) return nullptr;
  now.open |= directive.open();
  if (now.replica == nullptr && theirs.key != 0) now.replica = StartReplica(directive);
  {
    MutexLock lock(mutex_);
    assignment_ = now;
  }
  if (now.open && (!before.open || before.generation_key != now.generation_key)) {
    const bool serves = Info().state() == ServerInfo::STATE_SERVING;
    if (now.replica == nullptr) {
      LogWarning("server ", options_.server_id, " has restarted in a living fleet, so partition ",
                 server_.partition(), " is lost; restart all servers to begin afresh");
    } else {
      LogInfo("server ", options_.server_id, serves ? " is serving" : " is backing up",
              " partition ", server_.partition(), ", in generation ",
              absl::Hex(directive.generation()));
    }
  }
  if (directive.end() && theirs.key != 0) {
    server_.shutdown.Request(directive.end_error().empty()
                                 ? absl::OkStatus()
                                 : AsFleetsEnd(FailedPrecondition(directive.end_error())));
  }
  return now.replica;
}

std::shared_ptr<PartitionReplica> ReplicaManager::StartReplica(const v1::Directive& directive) {
  const replication::ReplicaId first_primary =
      FirstView(options_.fleet, directive, server_.partition()).primary;
  if (first_primary.incarnation == server_.incarnation && !directive.preloaded() &&
      led_generations_.insert(Generation{directive.generation()}).second) {
    return std::make_shared<PartitionReplica>(server_, directive, 0);
  }
  if (options_.fleet.copies == 1 || !directive.preloaded()) return nullptr;
  return std::make_shared<PartitionReplica>(server_, directive, ++highest_attempt_);
}

absl::Status ReplicaManager::CheckServes(Generation generation) const {
  if (generation == Generation::kNone) {
    return InvalidArgument("the request has no generation; take it from Fleet.Describe");
  }
  if (refuses_clients_.IsSet()) return Unavailable("server ", options_.server_id, " is stopping");
  MutexLock lock(mutex_);
  const bool is_same = generation == assignment_.generation_key.generation;
  if (is_same && !assignment_.open)
    return Unavailable("server ", options_.server_id, " is still starting");
  if (assignment_.open && assignment_.replica != nullptr) {
    if (is_same) return absl::OkStatus();
    return DataLoss("the fleet has been restarted since this client connected, and its tables",
                    " are gone; connect again");
  }
  if (options_.fleet.copies > 1) {
    return Unavailable("server ", options_.server_id, " has restarted, and has no copy yet");
  }
  return DataLoss("server ", options_.server_id, " has restarted, and the rows of partition ",
                  server_.partition(), " are lost; restart all servers to begin afresh");
}

absl::StatusOr<PrimaryLease> ReplicaManager::AwaitPrimaryLease(const WaitLimit& limit) const {
  std::shared_ptr<PartitionReplica> replica = assignment().replica;
  if (replica == nullptr) return Unavailable("server ", options_.server_id, " has no copy");
  RF_ASSIGN_OR_RETURN(const LeaseId lease_id, replica->AwaitLease(limit));
  return PrimaryLease{std::move(replica), lease_id};
}

bool ReplicaManager::IsReady(Access access, const Waker& waker) const {
  const std::shared_ptr<PartitionReplica> replica = assignment().replica;
  return replica == nullptr || replica->IsReady(access, waker);
}

std::shared_ptr<Segment> ReplicaManager::FindSegment(const SegmentId& id) const {
  // A copy that is not the primary has no lease, so its segments are never current.
  const std::shared_ptr<PartitionReplica> replica = assignment().replica;
  if (replica == nullptr || !CheckServes(id.generation).ok()) return nullptr;
  const absl::StatusOr<Shard::TablePtr> table = replica->state().shard().FindTable(id.table);
  return table.ok() ? (*table)->store->segment() : graph_.FindSegment(id);
}

v1::ServerInfo ReplicaManager::Info(Detail detail) const {
  const Assignment current = assignment();
  v1::ServerInfo info;
  info.set_protocol_version(kProtocolVersion);
  info.set_release(ROWFLEET_VERSION);
  info.mutable_features()->Assign(server_.features.begin(), server_.features.end());
  for (const Address& server : options_.fleet.servers) info.add_addresses(server.ToString());
  info.set_copies(options_.fleet.copies);
  info.set_server_id(options_.server_id);
  info.set_partition(server_.partition());
  info.set_pid(getpid());
  info.set_device(device_name_);
  info.set_bandwidth(options_.bandwidth);
  info.set_incarnation(Raw(server_.incarnation));
  info.set_generation(Raw(current.generation_key.generation));
  info.set_state(current.open ? ServerInfo::STATE_LOST : ServerInfo::STATE_STARTING);
  for (const HandlerPool::StuckCall& call : server_.handler_pool.StuckCalls()) {
    ServerInfo::StuckHandler& stuck = *info.add_stuck_handlers();
    stuck.set_table(call.use.table);
    stuck.set_handler(call.use.name);
    stuck.set_kind(call.use.is_push ? "push" : "pull");
    stuck.set_seconds(ToSeconds(call.age));
  }
  if (graph_.schema().ok()) *info.mutable_graph() = graph_.Describe();
  if (current.replica == nullptr) return info;

  ReplicaStateMachine& state = current.replica->state();
  if (detail == Detail::kWithTables) {
    for (const Shard::TablePtr& table : state.shard().Tables()) {
      info.set_shard_bytes(info.shard_bytes() + table->store->bytes());
      (*info.mutable_table_devices())[Raw(table->id)] = table->store->device().name();
    }
    info.set_missing_bytes(state.missing_bytes());
  }
  info.set_directive_version(state.directive().version());
  ReplicatedLog::ReplicationState replication_state{ServerInfo::STATE_SERVING,
                                                    {.members = {{options_.server_id}}}};
  if (const ReplicatedLog* log = current.replica->log())
    replication_state = log->replication_state();
  if (current.open) info.set_state(replication_state.state);
  if (info.has_graph() &&
      (info.state() == ServerInfo::STATE_SERVING || info.state() == ServerInfo::STATE_BACKUP)) {
    const absl::Status fits = CheckSchemaIsTheFleets(*graph_.schema(), state.shard());
    if (!fits.ok()) info.mutable_graph()->set_state("failed");
    if (!fits.ok()) info.mutable_graph()->set_error(MessageOf(fits));
  }
  info.set_reign(replication_state.view.term);
  for (const replication::ReplicaId& member : replication_state.view.members)
    info.add_in_sync(member.server);
  info.mutable_lags()->insert(replication_state.lags.begin(), replication_state.lags.end());
  return info;
}

}  // namespace rowfleet
