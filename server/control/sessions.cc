#include "server/control/sessions.h"

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "server/control/membership_codec.h"

namespace rowfleet {
namespace {

constexpr Duration kLongestSave = std::chrono::seconds(15);

absl::Status AsOutage(const absl::Status& status) {
  if (!absl::IsDeadlineExceeded(status)) return status;
  return Unavailable("partition 0 is waiting for a backup, or for the view store");
}

}  // namespace

Sessions::Sessions(const ControllerContext& context, Membership membership)
    : context_(context), membership_(std::move(membership)), ticker_([this] { return Tick(); }) {
  if (context_.fleet.copies == 1) return;
  saver_.emplace([this](const std::shared_ptr<CommitFuture>& saved) {
    saved->Finish(CatchExceptions([this] { return Save(); }));
  });
}

CommitFuturePtr Sessions::Replicate() {
  if (!saver_) return CommitFuture::Done(absl::OkStatus());
  bool is_saved = false;
  {
    MutexLock lock(mutex_);
    is_saved = saved_changes_ == changes_;
  }
  if (is_saved && context_.lease.replica->IsReady(Access::kRead, {}))
    return CommitFuture::Done(AsOutage(context_.lease.Confirm(context_.Limit(kLongestSave))));
  CommitFuturePtr saved;
  saver_->Edit([&](std::deque<std::shared_ptr<CommitFuture>>& waiting) {
    if (waiting.empty()) waiting.push_back(std::make_shared<CommitFuture>());
    saved = waiting.back();
  });
  return saved;
}

absl::Status Sessions::Save() {
  const WaitLimit limit = context_.Limit(kLongestSave);
  v1::LogEntry entry;
  uint64_t changes = 0;
  if (MutexLock lock(mutex_); saved_changes_ < changes_) {
    changes = changes_;
    entry.set_members(MembershipCodec::Encode(membership_).SerializeAsString());
  }
  if (changes > 0) {
    const PrimaryLease& lease = context_.lease;
    RF_RETURN_IF_ERROR(limit.Check());
    RF_RETURN_IF_ERROR(AsOutage(lease.replica->ReplicateControllerState(lease.id, entry, limit)));
    MutexLock lock(mutex_);
    saved_changes_ = changes;
  }
  return AsOutage(context_.lease.Confirm(limit));
}

Duration Sessions::Tick() {
  std::vector<std::string> deaths;
  {
    MutexLock lock(mutex_);
    deaths = membership_.Tick(Clock::now());
    changes_ += deaths.size();
    if (!deaths.empty() || context_.IsOver()) at_barriers_.WakeAll();
  }
  if (context_.IsOver()) return Duration(250);
  for (const std::string& death : deaths) LogWarning(death);
  return Duration(250);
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
  RF_ASSIGN_OR_RETURN(
      const Membership::Connection connection,
      membership_.Join(FromProto(first.join()), Clock::now(), context_.server.options.max_clients));
  const absl::StatusOr<Membership::Placement> placement = membership_.Find(connection.client);
  if (!placement.ok() || !placement->awaiting_rank) awaiting_ranks_.WakeAll();
  return connection;
}

void Sessions::Leave(ClientId client) {
  MutexLock lock(mutex_);
  membership_.Leave(client);
  ++changes_;
  at_barriers_.WakeAll();
}

void Sessions::Disconnect(const Membership::Connection& connection) {
  MutexLock lock(mutex_);
  if (membership_.Disconnected(connection, Clock::now())) ++changes_;
}

absl::Status Sessions::Answer(const Membership::Connection& connection, const Waker& waker,
                              v1::SessionReply& reply) {
  MutexLock lock(mutex_);
  membership_.Heard(connection, Clock::now());
  RF_ASSIGN_OR_RETURN(const Membership::Placement placement, membership_.Find(connection.client));
  if (placement.awaiting_rank) awaiting_ranks_.Add(waker);
  reply.set_clients(static_cast<int>(membership_.size()));
  reply.set_client_id(Raw(connection.client));
  reply.set_awaiting_rank(placement.awaiting_rank);
  if (placement.job != nullptr) {
    reply.set_job(placement.job->name());
    reply.set_job_id(Raw(placement.job->founder()));
    reply.set_role(placement.role_rank.role);
    reply.set_rank(placement.role_rank.rank);
    reply.set_world_size(placement.job->sizes().at(placement.role_rank.role));
  }
  return absl::OkStatus();
}

absl::StatusOr<Membership::Placement> Sessions::FindMember(ClientId client) {
  RF_ASSIGN_OR_RETURN(Membership::Placement placement, membership_.Find(client));
  if (placement.job == nullptr) return FailedPrecondition("an observer is a member of no job");
  return placement;
}

Sessions::BarrierWait::BarrierWait(v1::BarrierRequest given)
    : request(std::move(given)),
      deadline(After(std::min(Duration(request.wait_ms()), kLongestBarrierPoll))) {}

absl::StatusOr<std::optional<v1::BarrierReply>> Sessions::Barrier(BarrierWait& wait,
                                                                  const Waker& waker) {
  const v1::BarrierRequest& request = wait.request;
  if (request.number() == 0) return InvalidArgument("barriers are numbered from 1");
  const BarrierScope scope = request.all_roles() ? BarrierScope::kAllRoles : BarrierScope::kRole;
  const ClientId client{request.client_id()};
  const bool first = !std::exchange(wait.has_arrived, true);
  MutexLock lock(mutex_);
  if (context_.IsOver()) return Unavailable("the server is stopping, or has been replaced");
  RF_ASSIGN_OR_RETURN(const Membership::Placement member, FindMember(client));
  const Time since = membership_.NoteArrival(client, request.number(), Clock::now());
  const absl::StatusOr<BarrierState> arrived =
      member.job->Arrive(member.role_rank, request.number(), scope);
  if (first || !arrived.ok()) ++changes_;
  RF_ASSIGN_OR_RETURN(const BarrierState state, arrived);
  std::optional<v1::BarrierReply> reply;
  if (state == BarrierState::kReleased) {
    if (first) at_barriers_.WakeAll();  // Only an arrival can have released the others.
    CountCall(barrier_waits_, since);
    reply.emplace().set_released(true);
  } else if (state == BarrierState::kWithdrawn || Clock::now() >= wait.deadline) {
    reply.emplace().set_missing(member.job->Missing(member.role_rank, scope));
    reply->set_withdrawn(state == BarrierState::kWithdrawn || request.withdraw());
    if (request.withdraw()) {
      member.job->Withdraw(member.role_rank, request.number());
      ++changes_;
    }
  } else {
    at_barriers_.Add(waker);
  }
  return reply;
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
  at_barriers_.WakeAll();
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
