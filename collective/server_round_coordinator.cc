// The RoundCoordinator of a group in which no node listens. Claims go to the primary of partition
// 0, on an AggregateStream of their own that runs beside the round's data. A node that waits asks
// the controller which nodes have died or left.
#include <algorithm>

#include "collective/round_coordinator.h"
#include "net/rpc/typed_call.h"

namespace rowfleet::collective {
namespace {

class ServerRoundCoordinator final : public RoundCoordinator {
 public:
  ServerRoundCoordinator(const NodeContext& context, Duration claim_timeout)
      : group_(context.group),
        self_(context.self),
        servers_(context.servers),
        claim_timeout_(std::min(claim_timeout, kLongestWait)) {
    request_.set_generation(Raw(servers_.access().generation));
    request_.set_group(group_.proto().id());
    for (const v1::GroupNode& node : group_.proto().nodes())
      request_.add_client_ids(node.client_id());
  }

  absl::Status Advance(Time now) override {
    if (previous_stream_ && !previous_stream_->Advance(now).ok()) previous_stream_.reset();
    if (claims_stream_ == nullptr) return absl::OkStatus();
    RF_RETURN_IF_ERROR(claims_stream_->Advance(now));
    if (claims_stream_->NextChunkToSend()) claims_stream_->Send(claims_);
    const std::optional<AggregateStream::Result> result = claims_stream_->Take();
    if (!result) return absl::OkStatus();
    previous_stream_ = std::move(claims_stream_);
    return MergePieces(result->payload.bytes, verdict_.emplace());
  }

  void Submit(v1::Claims claims) override {
    v1::Work work;
    work.set_group(group_.proto().id());
    work.set_round(claims.round());
    work.set_nodes(group_.size());
    work.add_chunks();
    claims_ = Payload::Of(claims);
    claims_stream_ = std::make_unique<AggregateStream>(servers_, 0, std::move(work), self_);
  }

  std::optional<v1::Verdict> TakeVerdict() override { return std::exchange(verdict_, {}); }

  absl::Status CheckProgress(const WaitState& wait, Time now) override {
    if (!wait.is_in_round) return absl::OkStatus();
    if (!check_ && now - std::max(last_check_, wait.since) >= PingInterval(wait, now))
      StartGroupCheck();
    if (PollGroupCheck()) RF_RETURN_IF_ERROR(FindFault(wait.round));
    if (claims_stream_ && !claims_stream_->waiting_for().empty() &&
        now - std::max(wait.since, wait.awake_since) > claim_timeout_) {
      return Aborted(NameMissing(wait), " has been silent for ", FormatDuration(claim_timeout_));
    }
    if (!wait.has_timed_out) return absl::OkStatus();
    return StillWaiting(Waited(wait, now), NameMissing(wait));
  }

  std::string NameMissing(const WaitState& wait) const override {
    const std::vector<int>& nodes =
        claims_stream_ ? claims_stream_->waiting_for() : wait.at_servers;
    return nodes.empty() ? "the servers" : group_.Names(nodes);
  }

  bool IsSettled() const override { return !previous_stream_ || previous_stream_->is_settled(); }

  bool Leave(const v1::Farewell& farewell) override {
    if (!request_.has_farewell()) {
      claims_stream_.reset();
      *request_.mutable_farewell() = farewell;
      StartGroupCheck();
    }
    PollGroupCheck();
    return !check_;
  }

 private:
  void StartGroupCheck() {
    reply_.Clear();
    last_check_ = Clock::now();
    server_ = servers_.access().resolver.Find(0).server;
    check_.emplace(servers_.To(server_), kCheckGroup.path, std::span(&request_part_, 1), reply_);
  }

  // Returns true when a CheckGroup call has just succeeded. A call that fails is dropped: if the
  // fleet is down, the round's AggregateStreams report that.
  bool PollGroupCheck() {
    if (!check_ || (!check_->Advance() && server_ == servers_.access().resolver.Find(0).server))
      return false;
    const bool answered = check_->Result(Unavailable("replaced")).ok();
    check_.reset();
    return answered;
  }

  absl::Status FindFault(uint64_t round) const {
    std::vector<int> dead(reply_.gone().begin(), reply_.gone().end());
    std::vector<int> left;
    for (const v1::Farewell& farewell : reply_.farewells()) {
      RF_RETURN_IF_ERROR(StatusOfFarewell(farewell));
      std::erase(dead, farewell.node());
      if (farewell.rounds() <= round) left.push_back(farewell.node());
    }
    if (!dead.empty()) return Aborted(group_.Names(dead), " is gone: its client is dead");
    if (!left.empty()) return Aborted(group_.Names(left), " is gone: it has left the group");
    return absl::OkStatus();
  }

  const GroupInfo& group_;
  const int self_;
  ServerChannels& servers_;
  const Duration claim_timeout_;

  Payload claims_{};
  std::unique_ptr<AggregateStream> claims_stream_;
  // The stream of the last verdict. After a failover, other nodes may need its claims again.
  std::unique_ptr<AggregateStream> previous_stream_;
  std::optional<v1::Verdict> verdict_;

  v1::CheckGroupRequest request_;
  const Message* const request_part_ = &request_;
  v1::CheckGroupReply reply_;
  std::optional<Invocation> check_;
  int server_ = 0;
  Time last_check_ = {};
};

}  // namespace

std::unique_ptr<RoundCoordinator> MakeServerRoundCoordinator(const NodeContext& context,
                                                             Duration claim_timeout) {
  return std::make_unique<ServerRoundCoordinator>(context, claim_timeout);
}

}  // namespace rowfleet::collective
