#include "server/rpc/session_service.h"

#include "net/host/copy_placement.h"
#include "server/control/controller.h"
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

// Each request gets one answer, which is a reply or the call's end. It is worked out, and then
// waits until the membership has been replicated.
class SessionCall final : public Reactor {
 public:
  SessionCall(ServerStream& stream, ReplicaManager& manager, const ControllerHost& controller_host)
      : stream_(stream), manager_(manager), controller_host_(controller_host) {}

  ~SessionCall() override {
    // A stream that ends because of this server is no sign that its client has died.
    if (!connection_ || is_outage_ || controller_->IsOver()) return;
    controller_->sessions().Disconnect(*connection_);
    LogExceptions("ending a session", [this] { controller_->sessions().Replicate(); });
  }

  absl::StatusOr<Await> React() override {
    absl::StatusOr<Await> await = Advance();
    if (await.ok() || controller_ == nullptr) return await;
    is_outage_ = absl::IsUnavailable(await.status()) || controller_->IsOver();
    return is_outage_ ? Unavailable(await.status().message()) : await;
  }

 private:
  absl::StatusOr<Await> Advance() {
    if (!answer_due_) {
      if (!stream_.readable()) return Await::Request();
      v1::SessionRequest request;
      RF_ASSIGN_OR_RETURN(const bool has_request, ReadNext(stream_, request));
      if (!has_request) return Await::End();
      RF_RETURN_IF_ERROR(controller_ == nullptr ? Open(request) : Hear(request));
      answer_due_ = After(kHeartbeatPeriod);
    }
    if (replicated_ == nullptr) {
      reply_ =
          WithRotatedIds(manager_.server().options.fleet, controller_->publisher().SessionInfo());
      if (connection_)
        refusal_ = controller_->sessions().Answer(*connection_, stream_.waker(), reply_);
      if (reply_.awaiting_rank() && Clock::now() < *answer_due_) return Await::Wake(*answer_due_);
      replicated_ = controller_->sessions().Replicate();
    }
    const std::optional<absl::Status> replicated = replicated_->Poll(stream_.waker());
    if (!replicated) return Await::Wake();
    RF_RETURN_IF_ERROR(*replicated);
    RF_RETURN_IF_ERROR(refusal_);
    replicated_.reset();
    answer_due_.reset();
    return stream_.Write(ToFrame(reply_)) && connection_ ? Await::Request() : Await::End();
  }

  absl::Status Open(const v1::SessionRequest& first) {
    if (first.has_resume()) {
      // Any other code would make the client give its session up.
      const absl::Status room = stream_.Admit(Demand::kReturningClient);
      if (!room.ok()) return Unavailable(room.message());
    } else {
      RF_RETURN_IF_ERROR(stream_.Admit(Demand::kNewClient));
    }
    RF_RETURN_IF_ERROR(manager_.Describe(first.join().greeting()).status());
    RF_ASSIGN_OR_RETURN(controller_,
                        controller_host_.Find(Generation{first.resume().generation()}));
    const absl::StatusOr<Membership::Connection> opened = controller_->sessions().Open(first);
    if (opened.ok()) connection_ = *opened;
    refusal_ = opened.status();
    return absl::IsUnavailable(refusal_) ? refusal_ : absl::OkStatus();
  }

  absl::Status Hear(const v1::SessionRequest& request) {
    for (const auto& [id, traffic] : request.same_host_pulls()) {
      const absl::StatusOr<Shard::TablePtr> table = controller_->shard().FindTable(TableId{id});
      if (table.ok()) (*table)->meter->Add(kSameHostPullKey, traffic);
    }
    if (request.leave()) controller_->sessions().Leave(std::exchange(connection_, {})->client);
    return absl::OkStatus();
  }

  ServerStream& stream_;
  ReplicaManager& manager_;
  const ControllerHost& controller_host_;
  std::shared_ptr<Controller> controller_;
  std::optional<Membership::Connection>
      connection_;  // Unset if the client was refused, or has left.
  bool is_outage_ = false;

  std::optional<Time> answer_due_;  // Set from a request until its answer.
  v1::SessionReply reply_;
  absl::Status refusal_;
  CommitFuturePtr replicated_;
};

}  // namespace

void AddSessionRoute(Routes& routes, ReplicaManager& manager,
                     const ControllerHost& controller_host) {
  routes[methods::kSession.path] =
      Route::To<SessionCall>(WorkKind::kShort, manager, controller_host);
}

}  // namespace rowfleet
