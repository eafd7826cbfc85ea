// Claims go to the hub and verdicts come from it, in the same letters as any chunks.
//
// A node watches only those whom it waits for, and they answer its pings even between rounds. One
// that sees a fault tells the hub, which may know the cause behind it, and the hub tells all.
#include <algorithm>
#include <set>

#include "collective/referee.h"
#include "collective/terms.h"

namespace rowfleet::collective {
namespace {

class HubReferee final : public Referee {
 public:
  HubReferee(const Station& station, Duration silence_timeout)
      : lineup_(station.lineup),
        self_(station.self),
        hub_(station.lineup.hub()),
        mesh_(station.mesh),
        silence_timeout_(std::min(silence_timeout, kLongestWait)) {
    for (int node = 0; node < lineup_.size(); ++node) {
      if (node != self_ && (is_hub() || node == hub_)) mesh_.To(node);
    }
  }

  absl::Status Advance(Time now) override {
    absl::Status fault;
    for (Mesh::Letter& letter : mesh_.Read()) fault.Update(Hear(letter.from, letter.notes));
    if (!doubt_.ok() && (now >= doubt_ends_ || !mesh_.To(hub_).is_open())) fault.Update(doubt_);
    return fault;
  }

  void Submit(v1::Claims claims) override {
    if (is_hub()) {
      Collect(self_, std::move(claims));
    } else {
      *mesh_.To(hub_).Note().mutable_claims() = std::move(claims);
    }
  }

  std::optional<v1::Verdict> TakeVerdict() override { return std::exchange(verdict_, {}); }

  absl::Status Watch(const Wait& wait, Time now) override {
    if (!doubt_.ok()) return absl::OkStatus();
    for (const int node : Watched(wait)) {
      const absl::Status fault = CheckAlive(node, wait, now);
      if (!fault.ok()) return node == hub_ ? fault : Doubt(fault, Duration(0), now);
    }
    if (!wait.has_timed_out) return absl::OkStatus();
    return Doubt(StillWaiting(Waited(wait, now), NameMissing(wait)), Waited(wait, now), now);
  }

  std::string NameMissing(const Wait& wait) const override {
    if (!wait.has_verdict) {
      return is_hub() ? lineup_.Names(Unclaimed())
                      : Cat("the others, through ", lineup_.Name(hub_));
    }
    std::set<int> nodes(wait.on_links.begin(), wait.on_links.end());
    nodes.insert(wait.at_servers.begin(), wait.at_servers.end());
    return nodes.empty() ? "the servers" : lineup_.Names(std::vector(nodes.begin(), nodes.end()));
  }

  bool IsSettled() const override { return true; }

  bool Leave(const v1::Farewell& farewell) override {
    for (const Mesh::Letter& letter : mesh_.Read()) {
      if (letter.notes.has_farewell()) mesh_.To(letter.from).Close(Aborted("it has left"));
    }
    bool all_know = true;
    for (auto& [node, link] : mesh_.links()) {
      if (told_.insert(node).second) *link.Note().mutable_farewell() = farewell;
      // A node that has yet to reach the hub would take a closed port for the fault.
      all_know &= is_hub() ? !link.end().ok() : !link.is_open();
    }
    return all_know;
  }

 private:
  bool is_hub() const { return self_ == hub_; }

  absl::Status Hear(int from, Link::Notes& notes) {
    if (is_hub() && notes.has_claims()) Collect(from, std::move(*notes.mutable_claims()));
    if (from == hub_ && notes.has_verdict()) verdict_ = std::move(*notes.mutable_verdict());
    if (notes.has_farewell()) {
      left_.insert(from);
      mesh_.To(from).Close(Aborted("it has left the group"));
      return FaultIn(notes.farewell());
    }
    if (!is_hub() || !notes.has_doubt()) return absl::OkStatus();
    const Duration waited(notes.doubt().waited_ms());
    if (waited == Duration(0)) return Aborted(notes.doubt().message());
    return claims_.contains(from) ? StillWaiting(waited, lineup_.Names(Unclaimed()))
                                  : DeadlineExceeded(notes.doubt().message());
  }

  // No node claims a round before it has the verdict on the last.
  void Collect(int node, v1::Claims claims) {
    claims_[node] = std::move(claims);
    if (std::ssize(claims_) < lineup_.size()) return;
    std::vector<v1::Claims> all;
    for (auto& [from, own] : std::exchange(claims_, {})) all.push_back(std::move(own));
    verdict_ = Judge(all);
    for (auto& [to, link] : mesh_.links()) *link.Note().mutable_verdict() = *verdict_;
  }

  std::vector<int> Unclaimed() const {
    std::vector<int> nodes;
    for (int node = 0; node < lineup_.size(); ++node) {
      if (!claims_.contains(node)) nodes.push_back(node);
    }
    return nodes;
  }

  // Before the verdict, a node that has not dialled this one may only be late.
  std::vector<int> Watched(const Wait& wait) const {
    std::vector<int> nodes;
    if (wait.has_verdict) {
      nodes = wait.on_links;
    } else if (wait.is_in_round) {
      nodes = is_hub() ? Unclaimed() : std::vector{hub_};
    }
    if (is_hub()) {
      nodes.insert(nodes.end(), wait.at_servers.begin(), wait.at_servers.end());
      std::ranges::copy_if(wait.stragglers, std::back_inserter(nodes),
                           [&](int node) { return !left_.contains(node); });
    } else if (!wait.at_servers.empty()) {
      nodes.push_back(hub_);
    }
    std::erase(nodes, self_);
    return nodes;
  }

  absl::Status CheckAlive(int node, const Wait& wait, Time now) {
    Link& link = mesh_.To(node);
    if (!link.end().ok()) return Aborted(lineup_.Name(node), " is gone: ", link.end().message());
    if (link.pinged() && now - std::max(*link.pinged(), wait.awake_since) > silence_timeout_) {
      return Aborted(lineup_.Name(node), " has been silent for ", FormatDuration(silence_timeout_));
    }
    if (now - std::max(link.heard(), wait.since) < Beat(wait, now)) return absl::OkStatus();
    link.Ping(now);
    if (link.is_new()) mesh_.Probe(node);
    return absl::OkStatus();
  }

  absl::Status Doubt(const absl::Status& fault, Duration waited, Time now) {
    if (is_hub()) return fault;
    v1::Letter::Doubt& doubt = *mesh_.To(hub_).Note().mutable_doubt();
    doubt.set_waited_ms(waited.count());
    doubt.set_message(MessageOf(fault));
    doubt_ = fault;
    doubt_ends_ = now + std::chrono::seconds(1);
    return absl::OkStatus();
  }

  const Lineup& lineup_;
  const int self_;
  const int hub_;
  Mesh& mesh_;
  const Duration silence_timeout_;

  std::map<int, v1::Claims> claims_;  // On the hub.
  std::optional<v1::Verdict> verdict_;
  absl::Status doubt_;  // It stands, unless the hub knows better by `doubt_ends_`.
  Time doubt_ends_;
  std::set<int> left_;
  std::set<int> told_;
};

}  // namespace

std::unique_ptr<Referee> MakeHubReferee(const Station& station, Duration silence_timeout) {
  return std::make_unique<HubReferee>(station, silence_timeout);
}

}  // namespace rowfleet::collective
