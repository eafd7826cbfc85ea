#include "client/connection/control_client.h"

#include <thread>

#include "base/interrupt.h"
#include "base/log.h"
#include "net/rpc/retry.h"
#include "net/rpc/typed_call.h"
#include "net/wire/features.h"
#include "net/wire/table_codec.h"

namespace rowfleet {
namespace {

// Calls the controller, and retries through an outage of up to `patience`. `attempt` makes the call
// once, given a channel and a WaitLimit.
template <typename Attempt>
std::invoke_result_t<Attempt, Channel&, WaitLimit> CallThroughOutage(ConnectionSet& connections,
                                                                     PrimaryResolver& resolver,
                                                                     Attempt attempt,
                                                                     Duration timeout,
                                                                     Duration patience) {
  const Time deadline = After(timeout);
  Retry retry(patience);
  bool renewed = false;
  uint64_t term = 0;
  for (bool first = true;; first = false) {
    const Time start = Clock::now();
    const PrimaryResolver::Primary primary = resolver.Find(0);
    const int controller = primary.server;
    Channel& channel = connections.channels[controller];
    // A long wait here is usual. It is the session's heartbeats that notice a silent controller.
    auto reply = attempt(
        channel, WaitLimit{deadline, nullptr, [&] { return resolver.CheckNotReplaced(controller); },
                           resolver.check_period()});
    const absl::Status& status = reply.status();
    if (absl::IsDeadlineExceeded(status)) {
      return DeadlineExceeded(channel.address().ToString(), " gave no answer for ",
                              FormatDuration(timeout));
    }
    if (!IsOutage(status) && !IsAtLimit(status)) return reply;
    RF_RETURN_IF_ERROR(Interruptible::Check());
    RF_RETURN_IF_ERROR(
        resolver.NoteFailure(0, IsAtLimit(status) ? std::nullopt : std::optional(controller)));
    if (std::exchange(term, primary.term) != primary.term) retry.Reset();  // A new failover.
    // If a call waited long before it failed, as at a barrier, the earlier outage had probably
    // ended, so the retry budget starts again. A stalled server looks the same, so that happens
    // only once.
    const bool waited = !first && Clock::now() - start > std::min(patience, kLongestWait);
    if (waited && !std::exchange(renewed, true)) retry.Reset();
    const std::optional<Time> next_try = retry.NextTry(resolver.least_pause());
    if (!next_try && IsAtLimit(status)) return reply;
    if (!next_try) {
      return resolver.Explain(
          0, Unavailable("the fleet at ", channel.address().ToString(), " was unavailable for ",
                         FormatDuration(patience), ": ", status.message()));
    }
    if (*next_try >= deadline)
      return Annotate(status, "the fleet at ", channel.address().ToString());
    std::this_thread::sleep_until(*next_try);
  }
}

}  // namespace

template <typename Request, typename Reply>
absl::StatusOr<Reply> ControlClient::Ask(Method<Request, Reply> method, std::vector<Request> parts,
                                         Duration wait) {
  RF_RETURN_IF_ERROR(session_.CheckLive());
  parts[0].set_generation(Raw(session_.generation()));
  const ConnectionPool::Borrowed connections = connection_pool_.Borrow();
  const auto attempt = [&](Channel& channel, const WaitLimit& limit) {
    if constexpr (std::is_same_v<Request, v1::BarrierRequest>) {
      return connections->barriers.Ask(channel, method, parts[0], limit);
    } else {
      return Invoke(channel, method, parts, limit);
    }
  };
  return CallThroughOutage(*connections, session_.resolver(), attempt,
                           wait + std::min(options_.timeout, kLongestWait),
                           options_.outage_timeout);
}

absl::StatusOr<v1::ChangeReply> ControlClient::Change(std::vector<v1::ChangeRequest> parts) {
  parts[0].set_request_id(RandomId());
  parts[0].set_client_id(Raw(session_.client()));
  return Ask(methods::kChangeCatalogue, std::move(parts), kLongestChange);
}

absl::Status ControlClient::RequireFeature(const std::string& feature) {
  v1::ChangeRequest request;
  request.set_enable_feature(feature);
  const absl::Status status = Change({request}).status();
  if (!absl::IsInvalidArgument(status)) return status;
  // The controller does not know this kind of change, so it has no features at all.
  return CheckFeatures(session_.resolver().Find(0).server, Features(), Features{feature});
}

absl::StatusOr<v1::TableList> ControlClient::ListTables() {
  return Ask(methods::kListTables, {v1::ListTablesRequest()});
}

absl::StatusOr<v1::Table> ControlClient::FindTable(const std::string& name) {
  RF_RETURN_IF_ERROR(CheckName("table name", name));
  v1::ListTablesRequest request;
  request.set_name(name);
  RF_ASSIGN_OR_RETURN(const v1::TableList list, Ask(methods::kListTables, {request}));
  if (list.tables_size() != 1) return Internal(list.tables_size(), " tables are ", Quote(name));
  return list.tables(0);
}

absl::StatusOr<Policy> ControlClient::FindPolicy(const std::string& name) {
  RF_RETURN_IF_ERROR(CheckName("policy name", name));
  v1::GetPolicyRequest request;
  request.set_name(name);
  RF_ASSIGN_OR_RETURN(const v1::Policy policy, Ask(methods::kGetPolicy, {request}));
  return FromProto(policy);
}

absl::StatusOr<Policy> ControlClient::PolicyOf(const v1::Policy& outline) {
  if (!outline.has_map()) return FromProto(outline);
  MutexLock lock(maps_mutex_);
  const auto known = maps_.find(outline.name());
  if (known != maps_.end() && known->second.first == outline.map().fingerprint()) {
    return known->second.second;
  }
  RF_ASSIGN_OR_RETURN(Policy policy, FindPolicy(outline.name()));
  maps_.insert_or_assign(outline.name(), std::pair(policy.fingerprint(), policy));
  return policy;
}

absl::StatusOr<TableHandle> ControlClient::MakeHandle(const v1::Table& table) {
  RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(table.spec()));
  RF_ASSIGN_OR_RETURN(Policy policy, PolicyOf(table.policy()));
  if (policy.rows() != spec.shape[0] || policy.partitions() != session_.fleet().partitions()) {
    return Aborted("the table ", Quote(spec.name), " and its policy changed while it was opened");
  }
  return TableHandle{.generation = session_.generation(),
                     .id = TableId{table.id()},
                     .name = spec.name,
                     .dtype = spec.dtype,
                     .shape = spec.shape,
                     .row_elements = RowElements(spec.shape),
                     .policy = std::move(policy),
                     .initializer = spec.initializer};
}

absl::StatusOr<v1::CheckpointList> ControlClient::ListCheckpoints(
    const v1::ListCheckpointsRequest& request) {
  return Ask(methods::kListCheckpoints, {request});
}

absl::StatusOr<v1::JobInfo> ControlClient::DescribeJob() {
  v1::DescribeJobRequest request;
  request.set_client_id(Raw(session_.client()));
  return Ask(methods::kDescribeJob, {request});
}

absl::Status ControlClient::CheckRole(const std::vector<int>& missing_ranks) {
  v1::CheckRoleRequest request;
  request.mutable_missing_ranks()->Add(missing_ranks.begin(), missing_ranks.end());
  request.set_client_id(Raw(session_.client()));
  return Ask(methods::kCheckRole, {request}).status();
}

absl::StatusOr<v1::MeetReply> ControlClient::Meet(const v1::MeetRequest& request) {
  return Ask(collective::kMeet, {request}, Duration(request.wait_ms()));
}

absl::Status ControlClient::Barrier(BarrierScope scope) {
  MutexLock lock(barrier_mutex_);
  v1::BarrierRequest request;
  request.set_client_id(Raw(session_.client()));
  request.set_all_roles(scope == BarrierScope::kAllRoles);
  const Time deadline = After(options_.barrier_timeout);
  for (int polls = 0;; ++polls) {
    const auto left = std::chrono::ceil<Duration>(deadline - Clock::now());
    const Duration wait = std::clamp(left, Duration(0), kLongestBarrierPoll);
    request.set_wait_ms(wait.count());
    request.set_withdraw(left <= wait);
    request.set_number(barriers_settled_ + 1);
    const absl::StatusOr<v1::BarrierReply> reply = Ask(methods::kBarriers, {request}, wait);
    // After an outage the barrier may have been released without this client hearing of it. The
    // count then stays, so that the next call asks about the same barrier and does not join the
    // other members at their next one.
    if (reply.ok() ? reply->released() || reply->withdrawn() : absl::IsAborted(reply.status())) {
      ++barriers_settled_;
    }
    if (!reply.ok() || reply->released()) return reply.status();
    if (request.withdraw()) {
      return DeadlineExceeded("still waiting after ", FormatDuration(options_.barrier_timeout),
                              " for ", reply->missing());
    }
    if (polls % 6 == 0) LogInfo("the barrier is waiting for ", reply->missing());
  }
}

}  // namespace rowfleet
