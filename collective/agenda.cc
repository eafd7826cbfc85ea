#include "collective/agenda.h"

#include <algorithm>

namespace rowfleet::collective {

Agenda::Agenda(std::span<const PeerId> peers) {
  for (const PeerId peer : peers) calls_[peer] = 0;
}

std::vector<PeerId> Agenda::PeersAt(size_t calls) const {
  std::vector<PeerId> peers;
  for (const auto& [peer, made] : calls_) {
    if (made == calls) peers.push_back(peer);
  }
  return peers;
}

void Agenda::Add(Request request, Done done, Time now) {
  size_t index = entries_.size();
  for (const PeerId peer : request.claim.peers()) index = std::min(index, calls_.at(peer));
  if (request.claim.peers_size() > 1 && index < entries_.size()) {
    request =
        Complaint(PeersAt(index), "it is for the whole node, and other peers have made their own");
  }
  for (const PeerId peer : request.claim.peers()) ++calls_.at(peer);
  if (index == entries_.size()) entries_.push_back({{}, {}, now});
  Entry& entry = entries_[index];
  const auto later = std::ranges::find_if(entry.requests, [&](const Request& other) {
    return other.claim.peers(0) > request.claim.peers(0);
  });
  entry.requests.insert(later, std::move(request));
  entry.done.push_back(std::move(done));
}

std::optional<Agenda::Entry> Agenda::TakeWhole() {
  if (entries_.empty() || !Missing().empty()) return std::nullopt;
  for (auto& [peer, made] : calls_) --made;
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  return entry;
}

std::deque<Agenda::Entry> Agenda::TakeAll() {
  for (auto& [peer, made] : calls_) made = 0;
  return std::exchange(entries_, {});
}

}  // namespace rowfleet::collective
