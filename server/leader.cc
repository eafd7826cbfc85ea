#include "server/leader.h"

#include "base/log.h"
#include "server/images.h"

namespace rowfleet {

Leader::Leader(Office office, Membership membership, v1::DecisionsImage decisions)
    : office_(std::move(office)),
      sessions_(office_, std::move(membership)),
      director_(office_, std::move(decisions), &sessions_),
      catalogue_(office_, director_),
      peers_(office_.fleet, office_.server.credentials) {}

absl::StatusOr<std::shared_ptr<Leader>> Leader::TakeOver(const Office& office,
                                                         const v1::ServerInfo& own) {
  const CopyState::Control control = office.tenure.copy->state().control();
  v1::DecisionsImage decisions;
  v1::MembersImage members;
  if (!decisions.ParseFromString(control.decisions) || !members.ParseFromString(control.members) ||
      !decisions.directive().open()) {
    return Unavailable("the fleet is not open");
  }
  // Clients have to find this server before they can reconnect, so their grace starts late.
  const std::shared_ptr<Leader> leader(
      new Leader(office, Images::Restore(members, After(kReconnectGrace)), std::move(decisions)));
  leader->director_.locator().Learn(own);
  RF_RETURN_IF_ERROR(leader->director_.TakeOver());
  leader->thread_.emplace([self = leader.get()] { return self->Step(); });
  if (office.server.options.checkpoint_every > Duration(0)) {
    leader->saver_.emplace([self = leader.get()] { return self->SaveIfDue(); });
  }
  return leader;
}

absl::StatusOr<v1::MeetReply> Leader::Meet(const v1::MeetRequest& request,
                                           std::function<absl::Status()> watch) {
  v1::Lineup blank;
  for (const double bandwidth : director_.bandwidths()) blank.add_server_bandwidths(bandwidth);
  return meeting_place_.Meet(request, blank, office_.Limit(kLongestWait, std::move(watch)));
}

Duration Leader::SaveIfDue() {
  if (IsOver()) return kLongestWait;
  if (Clock::now() < next_save_) return std::chrono::ceil<Duration>(next_save_ - Clock::now());
  Duration pause = office_.server.options.checkpoint_every;
  const absl::Status status = catalogue_.SaveOnTime();
  if (!status.ok() && !IsOver()) LogWarning("cannot save a checkpoint: ", status.message());
  if (absl::IsUnavailable(status)) pause = std::min<Duration>(pause, std::chrono::seconds(10));
  next_save_ = After(pause);
  return pause;
}

Duration Leader::Step() {
  constexpr Duration kQuietBroadcastPeriod = std::chrono::seconds(2);
  // A failover is no news here: its partition tells of it.
  constexpr Duration kQuietOutage = std::chrono::seconds(5);
  if (IsOver()) return kLongestWait;
  if (sessions_.IsOver() && sessions_.Settle().ok()) {
    LogInfo("all the clients that it was started for have gone, so the fleet ends");
    director_.EndFleet(peers_, absl::OkStatus());
    return kLongestWait;
  }
  // With no news, a broadcast only finds servers that have restarted.
  Roster roster = sessions_.roster();
  if (roster == roster_told_ && Clock::now() < next_broadcast_) return Duration(500);
  const absl::Status status = director_.Broadcast(peers_);
  roster_told_ = std::move(roster);
  next_broadcast_ = After(absl::IsUnavailable(status) ? Duration(0) : kQuietBroadcastPeriod);
  if (status.ok()) {
    last_whole_ = Clock::now();
    logged_obstacle_.clear();
  } else if (Clock::now() - last_whole_ > kQuietOutage && !IsOver() &&
             std::exchange(logged_obstacle_, MessageOf(status)) != status.message()) {
    LogWarning("the fleet is not whole: ", status.message());
  }
  return Duration(500);
}

}  // namespace rowfleet
