#include "server/control/sessions.h"

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "net/host/copy_placement.h"
#include "server/control/membership_codec.h"
#include "server/storage/table_meter.h"

namespace rowfleet {
namespace {

// A client that resumes does not say which features it has, so all get the ids that any can read.
v1::SessionReply WithRotatedIds(const FleetConfig& fleet, v1::SessionReply reply) {
  if (fleet.placement.empty()) return reply;
  for (v1::SessionReply::Primary& primary : *reply.mutable_primaries()) {
    primary.set_server_id(RotatedIdOf(fleet, primary.server_id()));
  }
  const auto incarnations = reply.incarnations();
  for (int id = 0; id < incarnations.size(); ++id) {
    reply.set_incarnations(RotatedIdOf(fleet, id), incarnations[id]);
  }
  return reply;
}

}  // namespace

Sessions::Sessions(const ControllerContext& context, Membership membership)
    : context_(context), membership_(std::move(membership)), ticker_([this] { return Tick(); }) {}

absl::Status Sessions::ReplicateMembership() {
  if (context_.fleet.copies == 1) return absl::OkStatus();
  const WaitLimit limit = context_.Limit(std::chrono::seconds(15));
  uint64_t changes = 0;
  {
    MutexLock lock(mutex_);
    changes = changes_;
  }
  absl::Status status;
  if (MutexLock saving(save_mutex_); saved_changes_ < changes) {
    v1::LogEntry entry;
    {
      MutexLock lock(mutex_);
      changes = changes_;
      entry.set_members(MembershipCodec::Encode(membership_).SerializeAsString());
    }
    status = limit.Check();
    if (status.ok())
      status = context_.lease.replica->ReplicateControllerState(context_.lease.id, entry, limit);
    if (status.ok()) saved_changes_ = changes;
  }
  if (status.ok()) status = context_.lease.Confirm(limit);
  if (!absl::IsDeadlineExceeded(status)) return status;
  return Unavailable("partition 0 is waiting for a backup, or for the view store");
}

Duration Sessions::Tick() {
  std::vector<std::string> deaths;
  {
    MutexLock lock(mutex_);
    deaths = membership_.Tick(Clock::now());
    changes_ += deaths.size();
    if (!deaths.empty() || context_.IsOver()) changed_.NotifyAll();
  }
  if (context_.IsOver()) return Duration(250);
  for (const std::string& death : deaths) LogWarning(death);
  return Duration(250);
}

absl::Status Sessions::Serve(const v1::SessionRequest& first, const SessionInfo& session_info,
                             ServerStream& stream) {
  const absl::StatusOr<Membership::Connection> connection = Open(first);
  absl::Status status = connection.status();
  const auto renumbered = [&] { return WithRotatedIds(context_.fleet, session_info()); };
  if (connection.ok()) status = ServeHeartbeats(*connection, renumbered, stream);
  // A stream that ends because of this server is no sign that its client has died.
  if (absl::IsUnavailable(status) || context_.IsOver()) {
    return status.ok() ? status : Unavailable(status.message());
  }
  if (connection.ok()) {
    MutexLock lock(mutex_);
    if (membership_.Disconnected(*connection, Clock::now())) ++changes_;
  }
  const absl::Status replicated = ReplicateMembership();
  return status.ok() || replicated.ok() ? status : replicated;
}

absl::StatusOr<Membership::Connection> Sessions::Open(const v1::SessionRequest& first) {
  MutexLock lock(mutex_);
  if (first.has_resume()) {
    const ClientId client{first.resume().client_id()};
    if (membership_.IsDisconnected(client)) ++changes_;
    return membership_.Resume(client, Clock::now());
  }
  if (!first.has_join()) return InvalidArgument("a session starts with a join or a resume");
  ++changes_;
  changed_.NotifyAll();
  return membership_.Join(FromProto(first.join()), Clock::now(),
                          context_.server.options.max_clients);
}

absl::Status Sessions::ServeHeartbeats(const Membership::Connection& connection,
                                       const SessionInfo& session_info, ServerStream& stream) {
  v1::SessionRequest request;
  while (!request.leave()) {
    RF_ASSIGN_OR_RETURN(const v1::SessionReply reply, Answer(connection, session_info()));
    RF_RETURN_IF_ERROR(ReplicateMembership());
    const std::optional<InFrame> frame =
        stream.Write(ToFrame(reply)) ? stream.Read() : std::nullopt;
    if (!frame) return absl::OkStatus();
    request.Clear();
    RF_RETURN_IF_ERROR(MergePieces(frame->pieces, request));
    for (const auto& [id, traffic] : request.same_host_pulls()) {
      const absl::StatusOr<Shard::TablePtr> table = context_.lease.shard().FindTable(TableId{id});
      if (table.ok()) (*table)->meter->Add(kSameHostPullKey, traffic);
    }
  }
  {
    MutexLock lock(mutex_);
    membership_.Leave(connection.client);
    ++changes_;
    changed_.NotifyAll();
  }
  RF_RETURN_IF_ERROR(ReplicateMembership());
  stream.Write(ToFrame(session_info()));
  return absl::OkStatus();
}

absl::StatusOr<v1::SessionReply> Sessions::Answer(const Membership::Connection& connection,
                                                  v1::SessionReply reply) {
  const Time deadline = After(kHeartbeatPeriod);
  MutexLock lock(mutex_);
  membership_.Heard(connection, Clock::now());
  Membership::Placement placement;
  do {
    RF_ASSIGN_OR_RETURN(placement, membership_.Find(connection.client));
  } while (placement.awaiting_rank && changed_.WaitUntil(mutex_, deadline));
  reply.set_client_id(Raw(connection.client));
  reply.set_awaiting_rank(placement.awaiting_rank);
  if (placement.job != nullptr) {
    reply.set_job(placement.job->name());
    reply.set_job_id(Raw(placement.job->founder()));
    reply.set_role(placement.role_rank.role);
    reply.set_rank(placement.role_rank.rank);
    reply.set_world_size(placement.job->sizes().at(placement.role_rank.role));
  }
  return reply;
}

absl::StatusOr<Membership::Placement> Sessions::FindMember(ClientId client) {
  RF_ASSIGN_OR_RETURN(Membership::Placement placement, membership_.Find(client));
  if (placement.job == nullptr) return FailedPrecondition("an observer is a member of no job");
  return placement;
}

absl::StatusOr<v1::BarrierReply> Sessions::Barrier(const v1::BarrierRequest& request) {
  if (request.number() == 0) return InvalidArgument("barriers are numbered from 1");
  const BarrierScope scope = request.all_roles() ? BarrierScope::kAllRoles : BarrierScope::kRole;
  const Time deadline = After(std::min(Duration(request.wait_ms()), kLongestBarrierPoll));
  v1::BarrierReply reply;
  MutexLock lock(mutex_);
  for (bool first = true;; first = false) {
    if (context_.IsOver()) return Unavailable("the server is stopping, or has been replaced");
    const ClientId client{request.client_id()};
    RF_ASSIGN_OR_RETURN(const Membership::Placement member, FindMember(client));
    const Time since = membership_.NoteArrival(client, request.number(), Clock::now());
    const absl::StatusOr<BarrierState> arrived =
        member.job->Arrive(member.role_rank, request.number(), scope);
    if (first || !arrived.ok()) ++changes_;
    RF_ASSIGN_OR_RETURN(const BarrierState state, arrived);
    if (state == BarrierState::kReleased) {
      if (first) changed_.NotifyAll();  // Only an arrival can have released the others.
      CountCall(barrier_waits_, since);
      reply.set_released(true);
      return reply;
    }
    if (state == BarrierState::kWithdrawn || Clock::now() >= deadline) {
      reply.set_missing(member.job->Missing(member.role_rank, scope));
      reply.set_withdrawn(state == BarrierState::kWithdrawn || request.withdraw());
      if (!request.withdraw()) return reply;
      member.job->Withdraw(member.role_rank, request.number());
      ++changes_;
      return reply;
    }
    changed_.WaitUntil(mutex_, deadline);
  }
}

absl::StatusOr<v1::CheckRoleReply> Sessions::CheckRole(const v1::CheckRoleRequest& request) {
  const ClientId client{request.client_id()};
  MutexLock lock(mutex_);
  RF_ASSIGN_OR_RETURN(const Membership::Placement member, FindMember(client));
  absl::Status status = member.job->FindLoss(member.role_rank, BarrierScope::kRole);
  if (status.ok()) {
    const std::vector<int> missing(request.missing_ranks().begin(), request.missing_ranks().end());
    status = membership_.BreakDeadlock(client, missing, Clock::now());
  }
  if (status.ok()) return v1::CheckRoleReply();
  ++changes_;
  changed_.NotifyAll();
  return status;
}

absl::StatusOr<v1::JobInfo> Sessions::DescribeJob(ClientId client) {
  MutexLock lock(mutex_);
  RF_ASSIGN_OR_RETURN(const Membership::Placement member, FindMember(client));
  v1::JobInfo info;
  for (const auto& [role, size] : member.job->sizes()) (*info.mutable_world_sizes())[role] = size;
  info.set_global_rank(member.job->GlobalRank(member.role_rank));
  return info;
}

void Sessions::Claim(ClientId client, TableId table) {
  MutexLock lock(mutex_);
  membership_.Claim(client, table);
  ++changes_;
}

std::optional<std::string> Sessions::FindOtherClaim(ClientId client, TableId table) {
  MutexLock lock(mutex_);
  return membership_.FindOtherClaim(client, table);
}

absl::Status Sessions::CheckLive(ClientId client) {
  MutexLock lock(mutex_);
  return membership_.Find(client).status();
}

LiveClients Sessions::live_clients() {
  MutexLock lock(mutex_);
  return membership_.live_clients();
}

v1::Readings::Jobs Sessions::Read() {
  const Time now = Clock::now();
  v1::Readings::Jobs jobs;
  MutexLock lock(mutex_);
  jobs.set_clients(static_cast<int>(membership_.size()));
  *jobs.mutable_barrier_waits() = barrier_waits_;
  for (const Membership::WaitingBarrier& waiting : membership_.WaitingBarriers(now)) {
    v1::Readings::Barrier& barrier = *jobs.add_barriers();
    barrier.set_job(waiting.job);
    barrier.set_role(waiting.role);
    barrier.set_waiting(waiting.waiting);
    barrier.set_seconds(std::chrono::duration<double>(now - waiting.since).count());
    barrier.set_missing(waiting.missing);
  }
  return jobs;
}

bool Sessions::IsOver() {
  MutexLock lock(mutex_);
  return membership_.IsOver();
}

}  // namespace rowfleet
