#include "server/groups/group_rendezvous.h"

namespace rowfleet {

absl::StatusOr<v1::MeetReply> GroupRendezvous::Meet(const v1::MeetRequest& request,
                                                    const v1::Lineup& lineup_template,
                                                    const WaitLimit& limit) {
  constexpr Duration kCallerCheckPeriod(50);
  const Time deadline = After(std::min(Duration(request.wait_ms()), collective::kLongestMeetPoll));
  Time window_ends = Time::max();
  if (request.has_open()) {
    window_ends =
        After(Duration(request.open().window_ms()) - Duration(request.waited_ms()) + Duration(1));
  }
  MutexLock lock(mutex_);
  matchmaker_.SetLineupTemplate(lineup_template);
  RF_RETURN_IF_ERROR(matchmaker_.Arrive(request, Clock::now()));
  absl::StatusOr<v1::MeetReply> reply = v1::MeetReply();
  for (bool should_match = true;; should_match = false) {
    const Time now = Clock::now();
    if (now >= window_ends) {
      should_match = true;
      window_ends = Time::max();
    }
    if (should_match && matchmaker_.Match(request, now)) decided_.NotifyAll();
    if (const auto* outcome = matchmaker_.OutcomeOf(request.node().ticket())) {
      RF_ASSIGN_OR_RETURN(*reply->mutable_lineup(), absl::StatusOr<v1::Lineup>(*outcome));
      return reply;
    }
    if (const absl::Status status = limit.Check(); !status.ok()) {
      reply = status;
      break;
    }
    if (now >= deadline) {
      reply->set_waiting(matchmaker_.Describe(request));
      break;
    }
    decided_.WaitUntil(mutex_, std::min({deadline, window_ends, now + kCallerCheckPeriod}));
  }
  matchmaker_.Depart(request);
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
