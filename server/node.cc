#include "server/node.h"

#include <unistd.h>

#include "base/log.h"
#include "net/greeting.h"
#include "net/locator.h"
#include "server/startup.h"

namespace rowfleet {

using v1::ServerInfo;

Node::Node(Equipment& server)
    : server_(server), options_(server.options), lease_renewer_([this] {
        if (server_.lifetime.ended().IsSet()) Stop();  // So that a backup takes over.
        if (const std::shared_ptr<Copy> copy = place().copy) copy->RenewLeases();
        return options_.fleet.copies > 1 ? Duration(100) : Segment::kLease / 4;
      }) {}

void Node::Stop() {
  if (const std::shared_ptr<Copy> copy = place().copy) copy->Stop();
}

absl::Status Node::Equip() {
  RF_RETURN_IF_ERROR(server_.handlers.Add(options_.handlers));
  for (const std::string& path : options_.plugins) {
    RF_RETURN_IF_ERROR(Annotate(server_.handlers.Load(path), "the plugin ", Quote(path)));
  }
  RF_ASSIGN_OR_RETURN(const Device* device, server_.devices.Open(""));
  device_name_ = device->name();
  return absl::OkStatus();
}

Node::Place Node::place() const {
  MutexLock lock(mutex_);
  return place_;
}

absl::StatusOr<v1::ServerInfo> Node::Describe(const v1::Greeting& greeting) {
  absl::Status agreement = CheckGreeting(greeting, options_.fleet, options_.server_id);
  agreement.Update(CheckServerGreeting(greeting, options_));
  if (agreement.ok()) return Info();
  // Neither of two starting servers can know whose file is right, so both stop.
  if (greeting.has_server_id() && place().seal.generation == Generation::kNone) {
    server_.lifetime.End(agreement);
  }
  return agreement;
}

v1::ServerInfo Node::Direct(const v1::Directive& directive) {
  const std::shared_ptr<Copy> copy = Heed(directive);
  if (copy == nullptr || directive.end() || directive.version() == 0) return Info();
  // The reply's version tells whether it has taken effect.
  const WaitLimit limit = Limit(kDirectiveTimeout);
  if (const absl::StatusOr<Term> term = copy->AwaitLease(limit); term.ok()) {
    copy->Direct(*term, directive, limit).IgnoreError();
  }
  return Info();
}

std::shared_ptr<Copy> Node::Heed(const v1::Directive& directive) {
  if (directive.incarnations_size() != options_.fleet.size()) return nullptr;
  const Seal theirs{Generation{directive.generation()}, directive.key()};
  const bool named = directive.incarnations(options_.server_id) == Raw(server_.incarnation);
  MutexLock heeding(heed_mutex_);
  const Place before = place();
  Place now = before;
  if (theirs.generation != now.seal.generation && (named || directive.open()) &&
      !HoldsCopy(Info())) {
    if (now.copy != nullptr) now.copy->Stop();
    if (const ReplicatedLog* log = now.copy == nullptr ? nullptr : now.copy->log()) {
      highest_attempt_ = std::max(highest_attempt_, log->standing().highest_attempt);
    }
    now = {theirs};
  }
  if (theirs != now.seal) return nullptr;
  now.open |= directive.open();
  if (now.copy == nullptr && theirs.key != 0) now.copy = StartCopy(directive);
  {
    MutexLock lock(mutex_);
    place_ = now;
  }
  if (now.open && (!before.open || before.seal != now.seal)) {
    const bool serves = Info().state() == ServerInfo::STATE_SERVING;
    if (now.copy == nullptr) {
      LogWarning("server ", options_.server_id, " has restarted in a living fleet, so partition ",
                 server_.partition(), " is lost; restart all servers to begin afresh");
    } else {
      LogInfo("server ", options_.server_id, serves ? " is serving" : " is backing up",
              " partition ", server_.partition(), ", in generation ",
              absl::Hex(directive.generation()));
    }
  }
  if (directive.end() && theirs.key != 0) {
    server_.lifetime.End(directive.end_error().empty()
                             ? absl::OkStatus()
                             : AsFleetsEnd(FailedPrecondition(directive.end_error())));
  }
  return now.copy;
}

std::shared_ptr<Copy> Node::StartCopy(const v1::Directive& directive) {
  const replication::Member founder =
      FirstView(options_.fleet, directive, server_.partition()).primary;
  if (founder.incarnation == server_.incarnation && !directive.preloaded() &&
      founded_.insert(Generation{directive.generation()}).second) {
    return std::make_shared<Copy>(server_, directive, 0);
  }
  if (options_.fleet.copies == 1 || !directive.preloaded()) return nullptr;
  return std::make_shared<Copy>(server_, directive, ++highest_attempt_);
}

absl::Status Node::CheckServes(Generation generation) const {
  if (generation == Generation::kNone) {
    return InvalidArgument("the request has no generation; take it from Fleet.Describe");
  }
  MutexLock lock(mutex_);
  const bool is_same = generation == place_.seal.generation;
  if (is_same && !place_.open)
    return Unavailable("server ", options_.server_id, " is still starting");
  if (place_.open && place_.copy != nullptr) {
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

absl::StatusOr<Tenure> Node::AwaitTenure(const WaitLimit& limit) const {
  std::shared_ptr<Copy> copy = place().copy;
  if (copy == nullptr) return Unavailable("server ", options_.server_id, " has no copy");
  RF_ASSIGN_OR_RETURN(const Term term, copy->AwaitLease(limit));
  return Tenure{std::move(copy), term};
}

std::shared_ptr<Segment> Node::FindSegment(const SegmentId& id) const {
  // A copy that is not the primary has no lease, so its segments are never current.
  const std::shared_ptr<Copy> copy = place().copy;
  if (copy == nullptr || !CheckServes(id.generation).ok()) return nullptr;
  const absl::StatusOr<Shard::TablePtr> table = copy->state().shard().FindTable(id.table);
  return table.ok() ? (*table)->rows->segment : nullptr;
}

v1::ServerInfo Node::Info() const {
  const Place here = place();
  v1::ServerInfo info;
  info.set_protocol_version(kProtocolVersion);
  info.set_release(ROWFLEET_VERSION);
  for (const Address& server : options_.fleet.servers) info.add_addresses(server.ToString());
  info.set_copies(options_.fleet.copies);
  info.set_server_id(options_.server_id);
  info.set_partition(server_.partition());
  info.set_pid(getpid());
  info.set_device(device_name_);
  info.set_bandwidth(options_.bandwidth);
  info.set_incarnation(Raw(server_.incarnation));
  info.set_generation(Raw(here.seal.generation));
  info.set_state(here.open ? ServerInfo::STATE_LOST : ServerInfo::STATE_STARTING);
  if (here.copy == nullptr) return info;

  CopyState& state = here.copy->state();
  for (const Shard::TablePtr& table : state.shard().Tables()) {
    info.set_shard_bytes(info.shard_bytes() + table->bytes());
    (*info.mutable_table_devices())[Raw(table->id)] = table->device->name();
  }
  info.set_missing_bytes(state.missing_bytes());
  if (const std::optional<Time> saving = here.copy->gate().last_progress()) {
    info.set_ms_since_saving(std::chrono::floor<Duration>(Clock::now() - *saving).count());
  }
  info.set_directive_version(state.directive().version());
  ReplicatedLog::Standing standing{ServerInfo::STATE_SERVING, {.members = {{options_.server_id}}}};
  if (const ReplicatedLog* log = here.copy->log()) standing = log->standing();
  if (here.open) info.set_state(standing.state);
  info.set_reign(standing.view.reign);
  for (const replication::Member& member : standing.view.members) info.add_in_sync(member.server);
  info.mutable_lags()->insert(standing.lags.begin(), standing.lags.end());
  return info;
}

}  // namespace rowfleet
