// The RoundCoordinator of a group with a hub. Claims go to the hub and verdicts come back, over the
// same links as the chunks.
//
// A node watches only the nodes that it waits for, which answer its pings even between rounds. A
// node that sees a fault reports it to the hub (v1::Letter::Doubt), which may know the root cause,
// and the hub tells every node.
#include <algorithm>
#include <set>

#include "collective/round_coordinator.h"
#include "collective/round_signature.h"

namespace rowfleet::collective {
namespace {

class HubRoundCoordinator final : public RoundCoordinator {
 public:
  HubRoundCoordinator(const NodeContext& context, Duration silence_timeout)
      : group_(context.group),
        self_(context.self),
        hub_(context.group.hub()),
        mesh_(context.mesh),
        silence_timeout_(std::min(silence_timeout, kLongestWait)) {
    for (int node = 0; node < group_.size(); ++node) {
      if (node != self_ && (is_hub() || node == hub_)) mesh_.To(node);
    }
  }

  absl::Status Advance(Time now) override {
    absl::Status fault;
    for (Mesh::Received& message : mesh_.Read())
      fault.Update(OnMessage(message.from, message.header));
    if (!reported_fault_.ok() && (now >= report_deadline_ || !mesh_.To(hub_).is_open()))
      fault.Update(reported_fault_);
    return fault;
  }

  void Submit(v1::Claims claims) override {
    if (is_hub()) {
      CollectClaims(self_, std::move(claims));
    } else {
      *mesh_.To(hub_).NextHeader().mutable_claims() = std::move(claims);
    }
  }

  std::optional<v1::Verdict> TakeVerdict() override { return std::exchange(verdict_, {}); }

  absl::Status CheckProgress(const WaitState& wait, Time now) override {
    if (!reported_fault_.ok()) return absl::OkStatus();
    for (const int node : NodesToWatch(wait)) {
      const absl::Status fault = CheckAlive(node, wait, now);
      if (!fault.ok()) return node == hub_ ? fault : ReportToHub(fault, Duration(0), now);
    }
    if (!wait.has_timed_out) return absl::OkStatus();
    return ReportToHub(StillWaiting(Waited(wait, now), NameMissing(wait)), Waited(wait, now), now);
  }

  std::string NameMissing(const WaitState& wait) const override {
    if (!wait.has_verdict) {
      return is_hub() ? group_.Names(NodesWithoutClaims())
                      : Cat("the others, through ", group_.Name(hub_));
    }
    std::set<int> nodes(wait.on_links.begin(), wait.on_links.end());
    nodes.insert(wait.at_servers.begin(), wait.at_servers.end());
    return nodes.empty() ? "the servers" : group_.Names(std::vector(nodes.begin(), nodes.end()));
  }

  bool IsSettled() const override { return true; }

  bool Leave(const v1::Farewell& farewell) override {
    for (const Mesh::Received& message : mesh_.Read()) {
      if (message.header.has_farewell()) mesh_.To(message.from).Close(Aborted("it has left"));
    }
    bool all_know = true;
    for (auto& [node, link] : mesh_.links()) {
      if (farewell_sent_.insert(node).second) *link.NextHeader().mutable_farewell() = farewell;
      // The hub also waits for nodes that have yet to connect: they would mistake its closed port
      // for the cause of the failure.
      all_know &= is_hub() ? !link.close_status().ok() : !link.is_open();
    }
    return all_know;
  }

 private:
  bool is_hub() const { return self_ == hub_; }

  absl::Status OnMessage(int from, Link::Header& header) {
    if (is_hub() && header.has_claims()) CollectClaims(from, std::move(*header.mutable_claims()));
    if (from == hub_ && header.has_verdict()) verdict_ = std::move(*header.mutable_verdict());
    if (header.has_farewell()) {
      left_.insert(from);
      mesh_.To(from).Close(Aborted("it has left the group"));
      return StatusOfFarewell(header.farewell());
    }
    if (!is_hub() || !header.has_doubt()) return absl::OkStatus();
    const Duration waited(header.doubt().waited_ms());
    if (waited == Duration(0)) return Aborted(header.doubt().message());
    return claims_.contains(from) ? StillWaiting(waited, group_.Names(NodesWithoutClaims()))
                                  : DeadlineExceeded(header.doubt().message());
  }

  // `claims_` never mixes rounds, because no node submits claims before it has the previous
  // verdict.
  void CollectClaims(int node, v1::Claims claims) {
    claims_[node] = std::move(claims);
    if (std::ssize(claims_) < group_.size()) return;
    std::vector<v1::Claims> all;
    for (auto& [from, own] : std::exchange(claims_, {})) all.push_back(std::move(own));
    verdict_ = MakeVerdict(all);
    for (auto& [to, link] : mesh_.links()) *link.NextHeader().mutable_verdict() = *verdict_;
  }

  std::vector<int> NodesWithoutClaims() const {
    std::vector<int> nodes;
    for (int node = 0; node < group_.size(); ++node) {
      if (!claims_.contains(node)) nodes.push_back(node);
    }
    return nodes;
  }

  // Links for data are watched only after the verdict. Before it, a node that has not dialled this
  // one may merely be late.
  std::vector<int> NodesToWatch(const WaitState& wait) const {
    std::vector<int> nodes;
    if (wait.has_verdict) {
      nodes = wait.on_links;
    } else if (wait.is_in_round) {
      nodes = is_hub() ? NodesWithoutClaims() : std::vector{hub_};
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

  absl::Status CheckAlive(int node, const WaitState& wait, Time now) {
    Link& link = mesh_.To(node);
    if (!link.close_status().ok())
      return Aborted(group_.Name(node), " is gone: ", link.close_status().message());
    if (link.pinged() && now - std::max(*link.pinged(), wait.awake_since) > silence_timeout_) {
      return Aborted(group_.Name(node), " has been silent for ", FormatDuration(silence_timeout_));
    }
    if (now - std::max(link.last_heard(), wait.since) < PingInterval(wait, now))
      return absl::OkStatus();
    link.Ping(now);
    if (link.is_new()) mesh_.Probe(node);
    return absl::OkStatus();
  }

  // The hub fails at once. Any other node reports `fault`, and gives the hub a second to answer
  // with a better explanation. `waited` is zero unless the round has timed out.
  absl::Status ReportToHub(const absl::Status& fault, Duration waited, Time now) {
    if (is_hub()) return fault;
    v1::Letter::Doubt& doubt = *mesh_.To(hub_).NextHeader().mutable_doubt();
    doubt.set_waited_ms(waited.count());
    doubt.set_message(MessageOf(fault));
    reported_fault_ = fault;
    report_deadline_ = now + std::chrono::seconds(1);
    return absl::OkStatus();
  }

  const GroupInfo& group_;
  const int self_;
  const int hub_;
  Mesh& mesh_;
  const Duration silence_timeout_;

  std::map<int, v1::Claims> claims_;  // By node. Only the hub collects them.
  std::optional<v1::Verdict> verdict_;
  // The fault that this node has reported to the hub. The node fails with it, unless the hub sends
  // another by `report_deadline_`.
  absl::Status reported_fault_;
  Time report_deadline_;
  std::set<int> left_;
  std::set<int> farewell_sent_;
};

}  // namespace

std::unique_ptr<RoundCoordinator> MakeHubRoundCoordinator(const NodeContext& context,
                                                          Duration silence_timeout) {
  return std::make_unique<HubRoundCoordinator>(context, silence_timeout);
}

}  // namespace rowfleet::collective
