// The control plane of a group: agreeing on each round, detecting dead nodes, and spreading the
// news of a failure. Claims and verdicts (see round_signature.h) take a fixed route, whatever the
// round's strategy, so that nodes that disagree on the strategy still find out.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "collective/round.h"

namespace rowfleet::collective {

// What a node is waiting for at one moment.
struct WaitState {
  uint64_t round;
  Time since;        // When the round started or, between rounds, when the last one ended.
  Time awake_since;  // When this process last resumed. Others are not blamed for its pause.
  bool is_in_round = false;
  bool has_verdict = false;
  bool has_timed_out = false;
  std::vector<int> on_links = {};    // Nodes that this node waits to receive from or to send to.
  std::vector<int> at_servers = {};  // Nodes that a server needs before this node can finish.
  std::vector<int> stragglers = {};  // Nodes that a server needs, though this node has finished.
};

// One node's end of the control plane. Only the communicator's worker thread uses it, and no method
// blocks. An error from any method ends the group, and names the cause.
class RoundCoordinator {
 public:
  virtual ~RoundCoordinator() = default;

  // Handles the messages that have arrived. Call it in every iteration of the event loop.
  virtual absl::Status Advance(Time now) = 0;

  // Submit() sends this node's claims for a round, and TakeVerdict() later returns the answer,
  // once. Do not submit a round before the previous round's verdict has arrived.
  virtual void Submit(v1::Claims claims) = 0;
  virtual std::optional<v1::Verdict> TakeVerdict() = 0;

  // Checks that the nodes that this one waits for are alive and still in the group, and that the
  // round has not timed out. Call it about ten times a second while the node waits.
  virtual absl::Status CheckProgress(const WaitState& wait, Time now) = 0;

  // Names the nodes that hold up the round, as far as this node knows.
  virtual std::string NameMissing(const WaitState& wait) const = 0;

  // Whether the other nodes can no longer need this node to send its claims again.
  virtual bool IsSettled() const = 0;

  // Announces that this node is leaving. Call it in every iteration, instead of the other methods,
  // until it returns true, which means that the announcement is over.
  virtual bool Leave(const v1::Farewell& farewell) = 0;
};

// For a group with a hub (GroupInfo::hub()). Every node has a link to the hub, which compares the
// claims.
std::unique_ptr<RoundCoordinator> MakeHubRoundCoordinator(const NodeContext& context,
                                                          Duration silence_timeout);

// For a group with no hub. A server compares the claims, and the controller knows which clients are
// alive. A node whose claims are later than `claim_timeout` counts as gone, even if its client is
// alive.
std::unique_ptr<RoundCoordinator> MakeServerRoundCoordinator(const NodeContext& context,
                                                             Duration claim_timeout);

inline absl::Status StatusOfFarewell(const v1::Farewell& farewell) {
  return {static_cast<absl::StatusCode>(farewell.code()), farewell.message()};
}

// How long the node has waited, rounded down to a multiple of 100 ms for a message. It is never
// zero, because zero in a report to the hub means a lost link rather than a timeout.
inline Duration Waited(const WaitState& wait, Time now) {
  constexpr int kStep = 100;
  return std::max(std::chrono::floor<Duration>(now - wait.since) / kStep * kStep, Duration(1));
}

inline absl::Status StillWaiting(Duration waited, const std::string& missing) {
  return DeadlineExceeded("still waiting after ", FormatDuration(waited), " for ", missing);
}

// How long to wait between liveness checks. The interval grows with the length of the wait.
inline Clock::duration PingInterval(const WaitState& wait, Time now) {
  return std::clamp<Clock::duration>((now - wait.since) / 8, Duration(100),
                                     std::chrono::seconds(1));
}

}  // namespace rowfleet::collective
