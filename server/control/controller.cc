#include "server/control/controller.h"

#include "base/log.h"
#include "server/control/membership_codec.h"

namespace rowfleet {

Controller::Controller(ControllerContext context, Membership membership,
                       v1::DecisionsImage decisions)
    : context_(std::move(context)),
      sessions_(context_, std::move(membership)),
      publisher_(context_, std::move(decisions), &sessions_),
      catalogue_(context_, publisher_, &sessions_),
      peers_(context_.fleet, context_.server.credentials) {}

absl::StatusOr<std::shared_ptr<Controller>> Controller::TakeOver(const ControllerContext& context,
                                                                 const v1::ServerInfo& own) {
  const ReplicaStateMachine::Control control = context.lease.replica->state().control();
  v1::DecisionsImage decisions;
  v1::MembersImage members;
  if (!decisions.ParseFromString(control.decisions) || !members.ParseFromString(control.members) ||
      !decisions.directive().open()) {
    return Unavailable("the fleet is not open");
  }
  // Clients have to find this server before they can reconnect, so their grace starts late.
  const std::shared_ptr<Controller> controller(new Controller(
      context, MembershipCodec::Decode(members, After(kReconnectGrace)), std::move(decisions)));
  controller->publisher_.resolver().Learn(own);
  RF_RETURN_IF_ERROR(controller->publisher_.TakeOver());
  controller->thread_.emplace([self = controller.get()] { return self->Step(); });
  if (context.server.options.checkpoint_every > Duration(0)) {
    controller->saver_.emplace([self = controller.get()] { return self->SaveIfDue(); });
  }
  return controller;
}

v1::Lineup Controller::LineupTemplate() const {
  v1::Lineup blank;
  for (const double bandwidth : publisher_.bandwidths()) blank.add_server_bandwidths(bandwidth);
  return blank;
}

Duration Controller::SaveIfDue() {
  if (IsOver()) return kLongestWait;
  if (Clock::now() < next_save_) return std::chrono::ceil<Duration>(next_save_ - Clock::now());
  Duration pause = context_.server.options.checkpoint_every;
  const absl::Status status = catalogue_.saver().SaveOnTime();
  if (!status.ok() && !IsOver()) LogWarning("cannot save a checkpoint: ", status.message());
  if (absl::IsUnavailable(status)) pause = std::min<Duration>(pause, std::chrono::seconds(10));
  next_save_ = After(pause);
  return pause;
}

Duration Controller::Step() {
  constexpr Duration kQuietBroadcastPeriod = std::chrono::seconds(2);
  // An outage as short as a failover is not logged here, as its own partition logs it.
  constexpr Duration kQuietOutage = std::chrono::seconds(5);
  if (IsOver()) return kLongestWait;
  if (sessions_.IsOver() && sessions_.ReplicateMembership().ok()) {
    LogInfo("all the clients that it was started for have gone, so the fleet ends");
    publisher_.EndFleet(peers_, absl::OkStatus());
    return kLongestWait;
  }
  // While the clients stay the same, a broadcast only serves to find servers that have restarted.
  LiveClients live_clients = sessions_.live_clients();
  if (live_clients == published_clients_ && Clock::now() < next_broadcast_) return Duration(500);
  const absl::Status status = publisher_.Broadcast(peers_);
  published_clients_ = std::move(live_clients);
  next_broadcast_ = After(absl::IsUnavailable(status) ? Duration(0) : kQuietBroadcastPeriod);
  if (status.ok()) {
    last_whole_ = Clock::now();
    logged_error_.clear();
  } else if (Clock::now() - last_whole_ > kQuietOutage && !IsOver() &&
             std::exchange(logged_error_, MessageOf(status)) != status.message()) {
    LogWarning("the fleet is not whole: ", status.message());
  }
  return Duration(500);
}

}  // namespace rowfleet
