#include "client/connection/session.h"

#include <unistd.h>

#include <thread>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/status.h"
#include "net/discovery/discovery.h"
#include "net/host/host.h"
#include "net/rpc/retry.h"
#include "net/rpc/typed_call.h"
#include "net/wire/features.h"
#include "net/wire/handshake.h"

namespace rowfleet {
namespace {

absl::StatusOr<v1::SessionRequest> MakeJoinRequest(const FleetConfig& fleet,
                                                   const ClientOptions& options) {
  v1::SessionRequest request;
  v1::Join& join = *request.mutable_join();
  *join.mutable_greeting() = MakeGreeting(fleet);
  join.set_nonce(RandomId());
  join.set_host(HostName());
  join.set_label(Cat("pid ", getpid(), " on ", join.host()));
  join.set_observer(options.observer);
  if (!options.job.empty()) RF_RETURN_IF_ERROR(CheckName("job name", options.job));
  if (!options.role.empty()) RF_RETURN_IF_ERROR(CheckName("role name", options.role));
  join.set_job(options.job);
  join.set_role(options.role);
  if (options.rank) join.set_rank(*options.rank);
  join.set_world_size(options.world_size);
  for (const auto& [role, size] : options.roles) {
    RF_RETURN_IF_ERROR(CheckName("role name", role));
    (*join.mutable_roles())[role] = size;
  }
  return request;
}

}  // namespace

absl::Status AwaitFleet(const Address& first, Duration timeout,
                        const std::function<absl::Status(Time deadline)>& attempt) {
  const Time began = Clock::now();
  const Time deadline = After(timeout);
  Time next_log = After(std::chrono::seconds(3));
  Retry retry(timeout);
  std::string last_error = "no answer";
  while (Clock::now() < deadline) {
    absl::Status status = attempt(deadline);
    if (IsDistrust(status)) return Unauthenticated(status.message());
    if (!IsOutage(status) && !absl::IsDeadlineExceeded(status)) return status;
    RF_RETURN_IF_ERROR(Interruptible::Check());
    if (IsOutage(status) && Clock::now() < deadline) last_error = MessageOf(status);
    // A fleet that is starting may have any number of clients waiting for it.
    const Duration pause =
        std::min(std::chrono::ceil<Duration>(Clock::now() - began) / 5, Duration(1000));
    std::this_thread::sleep_until(std::min(deadline, retry.NextTry(pause).value_or(deadline)));
    if (Clock::now() >= next_log) {
      LogInfo("waiting for the fleet at ", first.ToString(), ": ", last_error);
      next_log = After(std::chrono::seconds(30));
    }
  }
  return DeadlineExceeded("not ready after ", FormatDuration(timeout), ": ", last_error);
}

Session::Session(const FleetConfig& fleet, const Credentials& credentials)
    : resolver_(fleet, credentials) {
  for (const Address& server : fleet.servers) channels_.emplace_back(poller_, server, credentials);
}

absl::StatusOr<std::unique_ptr<Session>> Session::Join(const FleetConfig& fleet,
                                                       const Credentials& credentials,
                                                       const ClientOptions& options,
                                                       const v1::Join::JobAliases& aliases) {
  RF_ASSIGN_OR_RETURN(v1::SessionRequest join, MakeJoinRequest(fleet, options));
  *join.mutable_join()->mutable_job_aliases() = aliases;
  std::unique_ptr<Session> session;
  Duration discovery_timeout(500);  // For one server. It grows, in case the network is slow.
  RF_RETURN_IF_ERROR(AwaitFleet(fleet.servers[0], options.connect_timeout, [&](Time deadline) {
    if (session == nullptr) {
      discovery_timeout = std::min(discovery_timeout * 5 / 4, Duration(5000));
      RF_ASSIGN_OR_RETURN(const FleetConfig whole,
                          DiscoverCopies(fleet, credentials, discovery_timeout, deadline));
      session.reset(new Session(whole, credentials));
      v1::Greeting& greeting = *join.mutable_join()->mutable_greeting();
      if (HasFeature(greeting.features(), kSpreadCopies)) {
        greeting.set_spread_copies(!whole.placement.empty());
      }
    }
    return session->AskToJoin(join, deadline);
  }));
  session->resolver_.Follow(session->generation());
  session->LearnPrimaries(session->welcome_);
  session->heartbeat_.emplace([self = session.get()] { return self->SendHeartbeat(); });
  return session;
}

absl::Status Session::AskToJoin(const v1::SessionRequest& join, Time deadline) {
  RF_ASSIGN_OR_RETURN(welcome_, Exchange(call_ ? v1::SessionRequest() : join, deadline, nullptr));
  if (!welcome_.awaiting_rank()) return absl::OkStatus();
  return Unavailable("ranks are dealt once all the clients that the fleet expects have come");
}

void Session::LearnPrimaries(const v1::SessionReply& reply) {
  resolver_.SetClients(reply.clients());
  for (int partition = 0; partition < std::min(reply.primaries_size(), fleet().partitions());
       ++partition) {
    // The reply has the ids of the rotated placement, which tell which of the copies a server has.
    const v1::SessionReply::Primary& primary = reply.primaries(partition);
    const int server =
        fleet().ServerOf(partition, std::max(primary.server_id(), 0) % fleet().copies);
    resolver_.Learn({server, Incarnation{primary.incarnation()}, primary.reign()});
  }
}

Duration Session::SendHeartbeat() {
  const absl::StatusOr<v1::SessionReply> reply = Ping(After(10 * kHeartbeatPeriod), &left_);
  const absl::Status& status = reply.status();
  if (status.ok()) {
    LearnPrimaries(*reply);
    failures_ = 0;
    return kHeartbeatPeriod;
  }
  if (IsOutage(status) || absl::IsDeadlineExceeded(status)) {
    // A crowd's sessions come back after its rows have, and well within their grace.
    const Duration for_crowd = failures_ == 0
                                   ? std::min(4 * resolver_.least_pause(), kReconnectGrace / 2)
                                   : std::min(resolver_.least_pause(), kHeartbeatPeriod / 2);
    const Duration pause = std::min(kHeartbeatPeriod / 2, Duration(50) * failures_++);
    return std::chrono::ceil<Duration>(WithJitter(std::max(pause, for_crowd)));
  }
  // Only ABORTED is fatal: after DATA_LOSS of partition 0, the other partitions can still be read.
  if (absl::IsAborted(status)) declared_dead_.Set();
  expired_ = true;
  return kLongestWait;
}

v1::SessionRequest Session::MakeHeartbeatRequest() {
  v1::SessionRequest request;
  for (auto& [table, traffic] : same_host_pulls_.Take()) {
    (*request.mutable_same_host_pulls())[table] = std::move(traffic);
  }
  return request;
}

absl::StatusOr<v1::SessionReply> Session::Ping(Time deadline, const Event* abandon) {
  if (call_) return Exchange(MakeHeartbeatRequest(), deadline, abandon);
  v1::SessionRequest request;
  request.mutable_resume()->set_generation(welcome_.generation());
  request.mutable_resume()->set_client_id(welcome_.client_id());
  return Exchange(request, deadline, abandon);
}

absl::StatusOr<v1::SessionReply> Session::Exchange(const v1::SessionRequest& request, Time deadline,
                                                   const Event* abandon) {
  if (!call_) {
    controller_ = resolver_.Find(0).server;
    call_.emplace(channels_[controller_], methods::kSession.path);
  }
  const WaitLimit limit{deadline, abandon, resolver_.Watch(controller_), resolver_.check_period()};
  absl::Status failure;
  for (bool sent = false; failure.ok();) {
    if (!sent && call_->writable()) {
      call_->Write(ToFrame(request));
      sent = true;
    }
    if (const std::optional<InFrame> frame = call_->TakeReply()) {
      v1::SessionReply reply;
      failure = MergePieces(frame->pieces, reply);
      if (failure.ok()) return reply;
    } else if (const std::optional<absl::Status>& outcome = call_->outcome()) {
      failure = outcome->ok() ? Unavailable("the server ended the session") : *outcome;
    } else if (!poller_.Poll(limit.NextCheck())) {
      failure = limit.Check();
      if (!failure.ok()) channels_[controller_].DialAfresh();
    }
  }
  call_.reset();
  // In a crowd, a stream that has worked is first tried again where it was, and nobody is asked.
  const bool is_first_cut = !request.has_resume() && resolver_.least_pause() > Duration(0);
  if (IsOutage(failure) && !is_first_cut) RF_RETURN_IF_ERROR(resolver_.NoteFailure(0, controller_));
  return failure;
}

absl::Status Session::CheckLive() const {
  if (left_.IsSet()) return FailedPrecondition("the client is closed");
  if (declared_dead_.IsSet()) return Aborted("this client has been declared dead; connect again");
  return absl::OkStatus();
}

void Session::Leave() {
  MutexLock lock(leave_mutex_);
  if (left_.IsSet()) return;
  left_.Set();
  heartbeat_.reset();
  if (expired_ || client() == ClientId::kNone) return;
  v1::SessionRequest leave = MakeHeartbeatRequest();
  leave.set_leave(true);
  // If this message is lost, the controller declares the client dead a few seconds later. With
  // backups it is worth waiting for a failover to finish.
  const bool may_fail_over = fleet().copies > 1;
  const Time deadline = After(std::chrono::seconds(may_fail_over ? 5 : 2));
  Retry retry(std::chrono::seconds(may_fail_over ? 5 : 0));
  while (true) {
    absl::Status status = call_ ? absl::OkStatus() : Ping(deadline, nullptr).status();
    if (status.ok()) status = Exchange(leave, deadline, nullptr).status();
    if (!IsOutage(status) || !resolver_.Explain(0, absl::OkStatus()).ok()) break;
    const std::optional<Time> next_try = retry.NextTry();
    if (!next_try || !Interruptible::Check().ok()) break;
    std::this_thread::sleep_until(*next_try);
  }
  call_.reset();
}

}  // namespace rowfleet
