// Claims go to the primary of partition 0, as a piece of work of their own that runs beside the
// round's data. A node that waits asks the fleet who has died or left.
#include <algorithm>

#include "collective/referee.h"
#include "net/rpc/typed_call.h"

namespace rowfleet::collective {
namespace {

class FleetReferee final : public Referee {
 public:
  FleetReferee(const Station& station, Duration claim_timeout)
      : lineup_(station.lineup),
        self_(station.self),
        fleet_(station.fleet),
        claim_timeout_(std::min(claim_timeout, kLongestWait)) {
    request_.set_generation(Raw(fleet_.access().generation));
    request_.set_group(lineup_.proto().id());
    for (const v1::GroupNode& node : lineup_.proto().nodes())
      request_.add_client_ids(node.client_id());
  }

  absl::Status Advance(Time now) override {
    if (answered_ && !answered_->Advance(now).ok()) answered_.reset();
    if (asking_ == nullptr) return absl::OkStatus();
    RF_RETURN_IF_ERROR(asking_->Advance(now));
    if (asking_->Wanted()) asking_->Send(claims_);
    const std::optional<Leg::Result> result = asking_->Take();
    if (!result) return absl::OkStatus();
    answered_ = std::move(asking_);
    return MergePieces(result->payload.bytes, verdict_.emplace());
  }

  void Submit(v1::Claims claims) override {
    v1::Work work;
    work.set_group(lineup_.proto().id());
    work.set_round(claims.round());
    work.set_nodes(lineup_.size());
    work.add_chunks();
    claims_ = Payload::Of(claims);
    asking_ = std::make_unique<Leg>(fleet_, 0, std::move(work), self_);
  }

  std::optional<v1::Verdict> TakeVerdict() override { return std::exchange(verdict_, {}); }

  absl::Status Watch(const Wait& wait, Time now) override {
    if (!wait.is_in_round) return absl::OkStatus();
    if (!check_ && now - std::max(asked_, wait.since) >= Beat(wait, now)) Ask();
    if (Answered()) RF_RETURN_IF_ERROR(FindFault(wait.round));
    if (asking_ && !asking_->waiting_for().empty() &&
        now - std::max(wait.since, wait.awake_since) > claim_timeout_) {
      return Aborted(NameMissing(wait), " has been silent for ", FormatDuration(claim_timeout_));
    }
    if (!wait.has_timed_out) return absl::OkStatus();
    return StillWaiting(Waited(wait, now), NameMissing(wait));
  }

  std::string NameMissing(const Wait& wait) const override {
    const std::vector<int>& nodes = asking_ ? asking_->waiting_for() : wait.at_servers;
    return nodes.empty() ? "the servers" : lineup_.Names(nodes);
  }

  bool IsSettled() const override { return !answered_ || answered_->is_settled(); }

  bool Leave(const v1::Farewell& farewell) override {
    if (!request_.has_farewell()) {
      asking_.reset();
      *request_.mutable_farewell() = farewell;
      Ask();
    }
    Answered();
    return !check_;
  }

 private:
  void Ask() {
    reply_.Clear();
    asked_ = Clock::now();
    server_ = fleet_.access().resolver.Find(0).server;
    check_.emplace(fleet_.To(server_), kCheckGroup.path, std::span(&part_, 1), reply_);
  }

  // A question that fails is dropped. If the fleet is down, the round's legs say so.
  bool Answered() {
    if (!check_ || (!check_->Advance() && server_ == fleet_.access().resolver.Find(0).server))
      return false;
    const bool answered = check_->Result(Unavailable("replaced")).ok();
    check_.reset();
    return answered;
  }

  absl::Status FindFault(uint64_t round) const {
    std::vector<int> dead(reply_.gone().begin(), reply_.gone().end());
    std::vector<int> left;
    for (const v1::Farewell& farewell : reply_.farewells()) {
      RF_RETURN_IF_ERROR(FaultIn(farewell));
      std::erase(dead, farewell.node());
      if (farewell.rounds() <= round) left.push_back(farewell.node());
    }
    if (!dead.empty()) return Aborted(lineup_.Names(dead), " is gone: its client is dead");
    if (!left.empty()) return Aborted(lineup_.Names(left), " is gone: it has left the group");
    return absl::OkStatus();
  }

  const Lineup& lineup_;
  const int self_;
  FleetLine& fleet_;
  const Duration claim_timeout_;

  Payload claims_{};
  std::unique_ptr<Leg> asking_;
  std::unique_ptr<Leg> answered_;  // The round before. Others may yet need its claims.
  std::optional<v1::Verdict> verdict_;

  v1::CheckGroupRequest request_;
  const Message* const part_ = &request_;
  v1::CheckGroupReply reply_;
  std::optional<Invocation> check_;
  int server_ = 0;
  Time asked_ = {};
};

}  // namespace

std::unique_ptr<Referee> MakeFleetReferee(const Station& station, Duration claim_timeout) {
  return std::make_unique<FleetReferee>(station, claim_timeout);
}

}  // namespace rowfleet::collective
