#include "collective/call_matcher.h"

#include <algorithm>

namespace rowfleet::collective {

CallMatcher::CallMatcher(std::span<const PeerId> peers) {
  for (const PeerId peer : peers) call_counts_[peer] = 0;
}

std::vector<PeerId> CallMatcher::PeersWithCount(size_t count) const {
  std::vector<PeerId> peers;
  for (const auto& [peer, made] : call_counts_) {
    if (made == count) peers.push_back(peer);
  }
  return peers;
}

void CallMatcher::Add(CollectiveCall call, DoneCallback done, Time now) {
  size_t index = rounds_.size();
  for (const PeerId peer : call.claim.peers()) index = std::min(index, call_counts_.at(peer));
  if (call.claim.peers_size() > 1 && index < rounds_.size()) {
    call = MakeInvalidCall(PeersWithCount(index),
                           "it is for the whole node, and other peers have made their own");
  }
  for (const PeerId peer : call.claim.peers()) ++call_counts_.at(peer);
  if (index == rounds_.size()) rounds_.push_back({{}, {}, now});
  RoundCalls& round = rounds_[index];
  const auto later = std::ranges::find_if(round.calls, [&](const CollectiveCall& other) {
    return other.claim.peers(0) > call.claim.peers(0);
  });
  round.calls.insert(later, std::move(call));
  round.done.push_back(std::move(done));
}

std::optional<CallMatcher::RoundCalls> CallMatcher::TakeReady() {
  if (rounds_.empty() || !Missing().empty()) return std::nullopt;
  for (auto& [peer, made] : call_counts_) --made;
  RoundCalls round = std::move(rounds_.front());
  rounds_.pop_front();
  return round;
}

std::deque<CallMatcher::RoundCalls> CallMatcher::TakeAll() {
  for (auto& [peer, made] : call_counts_) made = 0;
  return std::exchange(rounds_, {});
}

}  // namespace rowfleet::collective
