#include "server/groups/group_rendezvous.h"

namespace rowfleet {

absl::StatusOr<GroupRendezvous::Visit> GroupRendezvous::Arrive(const v1::MeetRequest& request,
                                                               const v1::Lineup& lineup_template) {
  Visit visit{request, After(std::min(Duration(request.wait_ms()), collective::kLongestMeetPoll)),
              Time::max()};
  if (request.has_open()) {
    visit.window_ends =
        After(Duration(request.open().window_ms()) - Duration(request.waited_ms()) + Duration(1));
  }
  MutexLock lock(mutex_);
  matchmaker_.SetLineupTemplate(lineup_template);
  RF_RETURN_IF_ERROR(matchmaker_.Arrive(request, Clock::now()));
  if (matchmaker_.Match(request, Clock::now())) undecided_.WakeAll();
  return visit;
}

void GroupRendezvous::Depart(const Visit& visit) {
  MutexLock lock(mutex_);
  matchmaker_.Depart(visit.request);
}

std::optional<absl::StatusOr<v1::MeetReply>> GroupRendezvous::Poll(Visit& visit,
                                                                   const Waker& waker) {
  const Time now = Clock::now();
  MutexLock lock(mutex_);
  if (now >= visit.window_ends) {
    visit.window_ends = Time::max();
    if (matchmaker_.Match(visit.request, now)) undecided_.WakeAll();
  }
  v1::MeetReply reply;
  if (const auto* outcome = matchmaker_.OutcomeOf(visit.request.node().ticket())) {
    if (!outcome->ok()) return outcome->status();
    *reply.mutable_lineup() = **outcome;
  } else if (now >= visit.deadline) {
    reply.set_waiting(matchmaker_.Describe(visit.request));
  } else {
    undecided_.Add(waker);
    return std::nullopt;
  }
  return reply;
}

v1::CheckGroupReply GroupRendezvous::CheckGroup(const v1::CheckGroupRequest& request,
                                                const LiveClients& live_clients) {
  v1::CheckGroupReply reply;
  for (int node = 0; node < request.client_ids_size(); ++node) {
    if (live_clients.IsGone(ClientId{request.client_ids(node)})) reply.add_gone(node);
  }
  const Time now = Clock::now();
  MutexLock lock(mutex_);
  if (request.has_farewell()) {
    std::erase_if(farewells_, [now](const auto& entry) { return entry.second.until <= now; });
    Farewells& own = farewells_[request.group()];
    own.by_node[request.farewell().node()] = request.farewell();
    own.until = now + std::chrono::hours(1);
    if (std::ssize(own.by_node) >= request.client_ids_size()) farewells_.erase(request.group());
  } else if (const auto found = farewells_.find(request.group()); found != farewells_.end()) {
    for (const auto& [node, farewell] : found->second.by_node) *reply.add_farewells() = farewell;
  }
  return reply;
}

}  // namespace rowfleet
