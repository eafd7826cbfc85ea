#pragma once

#include <list>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "collective/protocol.h"

namespace rowfleet {

// Forms groups from the nodes that are waiting, as groups.proto describes. Pure logic: the caller
// passes the time, and must serialize its calls.
//
// Nodes wait in one queue for each scope, name and kind of group. A node's ticket gets one outcome,
// which is an error or a v1::Lineup, the description of its group. The outcome is kept for
// kRetention, so a repeated call finds the same group and does not join a second one.
class Matchmaker {
 public:
  // How long a ticket's outcome is kept for a caller who missed it, and a fixed group's error for
  // the nodes that have yet to arrive.
  static constexpr Duration kRetention = std::chrono::seconds(30);

  explicit Matchmaker(uint64_t seed) : random_(seed) {}

  // Sets the fields with which every later group's v1::Lineup starts.
  void SetLineupTemplate(v1::Lineup lineup_template) {
    lineup_template_ = std::move(lineup_template);
  }

  // These mark the start and the end of a Meet call. The node can be matched only in between.
  absl::Status Arrive(const v1::MeetRequest& request, Time now);
  void Depart(const v1::MeetRequest& request);

  // Forms all the groups that it can in the queue of `request`, and returns whether any node got an
  // outcome. Call it after an arrival, and when a node's window may have ended.
  bool Match(const v1::MeetRequest& request, Time now);

  // Returns null if the ticket has no outcome yet.
  const absl::StatusOr<v1::Lineup>* OutcomeOf(uint64_t ticket) const;

  // Describes who is waiting in the queue of `request`, for the caller's log or error.
  std::string Describe(const v1::MeetRequest& request) const;

 private:
  struct Waiter {
    const v1::GroupNode& node() const { return request.node(); }

    v1::MeetRequest request;
    Time since;
    int calls = 1;  // The Meet calls in progress with this ticket.
  };

  using Waiters = std::vector<const Waiter*>;
  using QueueKey = std::tuple<std::string, std::string, int>;
  using Outcome = std::shared_ptr<const absl::StatusOr<v1::Lineup>>;

  // A fixed group whose nodes disagreed. The next `latecomers` other clients get the same error.
  struct FailedGroup {
    absl::Status fault;
    int latecomers;
    std::set<uint64_t> clients_told;
    Time until;
  };

  static QueueKey KeyOf(const v1::MeetRequest& request);
  static Waiters PickOpen(const std::list<Waiter>& queue, const Waiter& anchor, Time now);

  bool MatchFixed(const QueueKey& key, Time now);
  bool MatchOpen(const QueueKey& key, Time now);
  bool MatchTransfer(const QueueKey& key, Time now);
  v1::Lineup MakeLineup(const Waiters& waiters);
  void RecordOutcome(const QueueKey& key, const Waiters& waiters,
                     absl::StatusOr<v1::Lineup> outcome, Time now);
  void DropExpired(Time now);

  std::mt19937_64 random_;
  v1::Lineup lineup_template_;
  std::map<QueueKey, std::list<Waiter>> queues_;  // Each has its longest waiter first.
  std::map<QueueKey, FailedGroup> failed_groups_;
  std::map<uint64_t, Outcome> outcomes_;  // By ticket.
  std::multimap<Time, uint64_t> expiries_;
};

}  // namespace rowfleet
