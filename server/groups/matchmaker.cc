#include "server/groups/matchmaker.h"

#include <algorithm>

#include "base/status.h"
#include "collective/group_info.h"

namespace rowfleet {
namespace {

using v1::MeetRequest;

// Whether two requests have the same tensors and group sizes, and so could share a group.
bool AreCompatible(const MeetRequest& a, const MeetRequest& b) {
  return a.layout() == b.layout() && a.open().target_size() == b.open().target_size() &&
         a.open().min_size() == b.open().min_size();
}

}  // namespace

Matchmaker::QueueKey Matchmaker::KeyOf(const MeetRequest& request) {
  return {request.scope(), request.name(), request.kind_case()};
}

absl::Status Matchmaker::Arrive(const MeetRequest& request, Time now) {
  RF_RETURN_IF_ERROR(collective::CheckMeetRequest(request));
  DropExpired(now);
  const v1::GroupNode& node = request.node();
  if (outcomes_.contains(node.ticket())) return absl::OkStatus();
  const QueueKey key = KeyOf(request);
  if (request.withdraw()) {
    const Waiter waiter{request, now};
    queues_.try_emplace(key);
    RecordOutcome(key, {&waiter}, absl::CancelledError("it has withdrawn"), now);
    return absl::OkStatus();
  }
  if (const auto found = failed_groups_.find(key); found != failed_groups_.end()) {
    FailedGroup& failed = found->second;
    if (failed.latecomers > 0 && failed.clients_told.insert(node.client_id()).second) {
      --failed.latecomers;
      return failed.fault;
    }
  }
  std::list<Waiter>& queue = queues_[key];
  for (Waiter& waiter : queue) {
    if (waiter.node().ticket() != node.ticket()) continue;
    ++waiter.calls;  // The previous call broke, and the server has yet to notice.
    return absl::OkStatus();
  }
  const Time since = now - Duration(request.waited_ms());
  queue.insert(
      std::ranges::find_if(queue, [&](const Waiter& other) { return other.since > since; }),
      {request, since});
  return absl::OkStatus();
}

void Matchmaker::Depart(const MeetRequest& request) {
  const auto queue = queues_.find(KeyOf(request));
  if (queue == queues_.end()) return;
  queue->second.remove_if([&](Waiter& waiter) {
    return waiter.node().ticket() == request.node().ticket() && --waiter.calls == 0;
  });
  if (queue->second.empty()) queues_.erase(queue);
}

bool Matchmaker::Match(const MeetRequest& request, Time now) {
  const QueueKey key = KeyOf(request);
  const auto match = request.has_fixed()  ? &Matchmaker::MatchFixed
                     : request.has_open() ? &Matchmaker::MatchOpen
                                          : &Matchmaker::MatchTransfer;
  bool any = false;
  while (queues_.contains(key) && (this->*match)(key, now)) any = true;
  return any;
}

bool Matchmaker::MatchFixed(const QueueKey& key, Time now) {
  Waiters waiters;
  std::map<PeerId, const Waiter*> owners;
  absl::Status fault;
  int nodes = 0;
  for (const Waiter& waiter : queues_.at(key)) {
    waiters.push_back(&waiter);
    const int wanted = waiter.request.fixed().nodes();
    if (const int first = waiters[0]->request.fixed().nodes(); wanted != first) {
      fault.Update(InvalidArgument(waiters[0]->node().label(), " says that it has ", first,
                                   " nodes, and ", waiter.node().label(), " says ", wanted));
    }
    nodes = std::max(nodes, wanted);
    for (const PeerId peer : waiter.node().peers()) {
      if (const auto [owner, is_new] = owners.emplace(peer, &waiter); !is_new) {
        fault.Update(InvalidArgument("peer ", peer, " is repeated: it is on ",
                                     owner->second->node().label(), " and on ",
                                     waiter.node().label()));
      }
    }
  }
  if (!fault.ok()) {
    FailedGroup& failed = failed_groups_[key] = {
        fault, nodes - static_cast<int>(waiters.size()), {}, now + kRetention};
    for (const Waiter* waiter : waiters) failed.clients_told.insert(waiter->node().client_id());
    RecordOutcome(key, waiters, fault, now);
    return true;
  }
  if (std::ssize(waiters) < nodes) return false;
  std::ranges::sort(waiters, {}, [](const Waiter* waiter) { return waiter->node().peers(0); });
  RecordOutcome(key, waiters, MakeLineup(waiters), now);
  return true;
}

// Picks a group from the cell of `anchor`, filled up with overdue nodes of other cells. Returns an
// empty list if there are too few nodes, or none has any weight.
Matchmaker::Waiters Matchmaker::PickOpen(const std::list<Waiter>& queue, const Waiter& anchor,
                                         Time now) {
  const MeetRequest::Open& open = anchor.request.open();
  const auto is_overdue = [now](const Waiter& waiter) {
    return now - waiter.since >= Duration(waiter.request.open().window_ms());
  };
  Waiters picked;
  Waiters from_other_cells;
  for (const Waiter& waiter : queue) {
    if (!AreCompatible(waiter.request, anchor.request)) continue;
    if (waiter.request.open().cell() == open.cell()) {
      picked.push_back(&waiter);
    } else if (is_overdue(waiter)) {
      from_other_cells.push_back(&waiter);
    }
  }
  picked.insert(picked.end(), from_other_cells.begin(), from_other_cells.end());
  const auto contributor = std::ranges::find_if(
      picked, [](const Waiter* waiter) { return waiter->node().weight() > 0; });
  if (contributor == picked.end() ||
      std::ssize(picked) < (is_overdue(anchor) ? open.min_size() : open.target_size())) {
    return {};
  }
  // Keep a node that has weight when the list is truncated: weights of 0 alone have no mean.
  std::rotate(picked.begin(), contributor, contributor + 1);
  picked.resize(std::min<size_t>(picked.size(), open.target_size()));
  return picked;
}

bool Matchmaker::MatchOpen(const QueueKey& key, Time now) {
  const std::list<Waiter>& queue = queues_.at(key);
  for (const Waiter& anchor : queue) {
    Waiters picked = PickOpen(queue, anchor, now);
    if (picked.empty()) continue;
    // A node's position chooses its next partners, so it must not depend on the order of arrival.
    std::shuffle(picked.begin(), picked.end(), random_);
    v1::Lineup lineup = MakeLineup(picked);
    lineup.set_weighted(true);
    RecordOutcome(key, picked, std::move(lineup), now);
    return true;
  }
  return false;
}

bool Matchmaker::MatchTransfer(const QueueKey& key, Time now) {
  const std::list<Waiter>& queue = queues_.at(key);
  for (const Waiter& fetcher : queue) {
    if (fetcher.request.transfer() != MeetRequest::TRANSFER_FETCH) continue;
    const Waiter* best = nullptr;
    for (const Waiter& provider : queue) {
      if (provider.request.transfer() == MeetRequest::TRANSFER_OFFER &&
          provider.request.owner() != fetcher.request.owner() &&
          AreCompatible(provider.request, fetcher.request) &&
          (best == nullptr || provider.node().rounds() > best->node().rounds())) {
        best = &provider;
      }
    }
    if (best == nullptr) continue;
    const Waiters pair = {best, &fetcher};
    RecordOutcome(key, pair, MakeLineup(pair), now);
    return true;
  }
  return false;
}

v1::Lineup Matchmaker::MakeLineup(const Waiters& waiters) {
  v1::Lineup lineup = lineup_template_;
  lineup.set_id(random_());
  for (const Waiter* waiter : waiters) {
    v1::GroupNode& node = *lineup.add_nodes() = waiter->node();
    if (!waiter->request.has_fixed()) node.add_peers(lineup.nodes_size() - 1);
  }
  return lineup;
}

void Matchmaker::RecordOutcome(const QueueKey& key, const Waiters& waiters,
                               absl::StatusOr<v1::Lineup> outcome, Time now) {
  const auto shared = std::make_shared<const absl::StatusOr<v1::Lineup>>(std::move(outcome));
  for (const Waiter* waiter : waiters) {
    outcomes_[waiter->node().ticket()] = shared;
    expiries_.emplace(now + kRetention, waiter->node().ticket());
  }
  std::list<Waiter>& queue = queues_.at(key);
  queue.remove_if([&](const Waiter& waiter) { return outcomes_.contains(waiter.node().ticket()); });
  if (queue.empty()) queues_.erase(key);
}

void Matchmaker::DropExpired(Time now) {
  for (; !expiries_.empty() && expiries_.begin()->first <= now;
       expiries_.erase(expiries_.begin())) {
    outcomes_.erase(expiries_.begin()->second);
  }
  std::erase_if(failed_groups_, [now](const auto& entry) { return entry.second.until <= now; });
}

const absl::StatusOr<v1::Lineup>* Matchmaker::OutcomeOf(uint64_t ticket) const {
  const auto found = outcomes_.find(ticket);
  return found == outcomes_.end() ? nullptr : found->second.get();
}

std::string Matchmaker::Describe(const MeetRequest& request) const {
  const auto queue = queues_.find(KeyOf(request));
  if (queue == queues_.end()) return "nobody is waiting";
  std::vector<PeerId> peers;
  size_t compatible = 0;
  for (const Waiter& waiter : queue->second) {
    peers.insert(peers.end(), waiter.node().peers().begin(), waiter.node().peers().end());
    compatible += AreCompatible(waiter.request, request) ? 1 : 0;
  }
  std::ranges::sort(peers);
  if (request.has_fixed()) {
    return Cat(compatible, " of ", request.fixed().nodes(), " nodes have come, with ",
               collective::NamePeers(peers));
  }
  std::string text = "nobody offers these tensors";
  if (request.has_open()) {
    const int wanted = request.open().min_size();
    text =
        Cat(compatible, " are waiting, and a group needs ", wanted, " with some weight among them");
  }
  const size_t others = queue->second.size() - compatible;
  return others == 0 ? text : Cat(text, "; ", others, " more have other tensors or group sizes");
}

}  // namespace rowfleet
