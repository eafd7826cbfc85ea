// The fixed route of every round's header, and of the news that a group has failed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "collective/round.h"

namespace rowfleet::collective {

// What holds a node up.
struct WaitState {
  uint64_t round;
  Time since;        // The start of the round.
  Time awake_since;  // A node that was itself stopped blames nobody for that time.
  bool is_in_round = false;
  bool has_verdict = false;
  bool has_timed_out = false;
  std::vector<int> on_links = {};
  std::vector<int> at_servers = {};
  std::vector<int> stragglers = {};  // Servers wait for them, and this node has all it needs.
};

// No method waits. An error from one is the end of the group, and names the cause.
class RoundCoordinator {
 public:
  virtual ~RoundCoordinator() = default;

  // Deals with what has come. Call it in every turn.
  virtual absl::Status Advance(Time now) = 0;

  virtual void Submit(v1::Claims claims) = 0;
  virtual std::optional<v1::Verdict> TakeVerdict() = 0;

  // Call it about ten times a second while the node waits.
  virtual absl::Status CheckProgress(const WaitState& wait, Time now) = 0;

  // Who is missing, as far as this node knows.
  virtual std::string NameMissing(const WaitState& wait) const = 0;

  // Whether no other node can need more from the referee.
  virtual bool IsSettled() const = 0;

  // Call it in every turn, in place of the others, until it is true: then all have been told.
  virtual bool Leave(const v1::Farewell& farewell) = 0;
};

// The group's hub judges, and every node has a link to it.
std::unique_ptr<RoundCoordinator> MakeHubRoundCoordinator(const NodeContext& context,
                                                          Duration silence_timeout);

// For a group with no hub. The fleet judges, and knows who is alive. A node whose claims are
// later than `claim_timeout` is taken to have turned away, though its client lives.
std::unique_ptr<RoundCoordinator> MakeServerRoundCoordinator(const NodeContext& context,
                                                             Duration claim_timeout);

inline absl::Status StatusOfFarewell(const v1::Farewell& farewell) {
  return {static_cast<absl::StatusCode>(farewell.code()), farewell.message()};
}

inline Duration Waited(const WaitState& wait, Time now) {
  constexpr int kStep = 100;
  return std::max(std::chrono::floor<Duration>(now - wait.since) / kStep * kStep, Duration(1));
}

inline absl::Status StillWaiting(Duration waited, const std::string& missing) {
  return DeadlineExceeded("still waiting after ", FormatDuration(waited), " for ", missing);
}

// How long to wait between signs of life. A long wait asks less often.
inline Clock::duration PingInterval(const WaitState& wait, Time now) {
  return std::clamp<Clock::duration>((now - wait.since) / 8, Duration(100),
                                     std::chrono::seconds(1));
}

}  // namespace rowfleet::collective
