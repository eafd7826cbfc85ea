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

// Forms groups of those who are waiting, as groups.proto describes. Pure logic: the time is given
// to it, and it has no lock.
class Matchmaker {
 public:
  // How long a ticket's outcome is kept for a caller who missed it, and a fixed group's fault for
  // its latecomers.
  static constexpr Duration kRetention = std::chrono::seconds(30);

  explicit Matchmaker(uint64_t seed) : random_(seed) {}

  // What each lineup starts as, from now on.
  void SetLineupTemplate(v1::Lineup lineup_template) {
    lineup_template_ = std::move(lineup_template);
  }

  // A call begins and ends. Its node counts in between.
  absl::Status Arrive(const v1::MeetRequest& request, Time now);
  void Depart(const v1::MeetRequest& request);

  // Call it after an arrival, and when a window may have ended. Whether anyone has an outcome now.
  bool Match(const v1::MeetRequest& request, Time now);

  // Null if it has none yet.
  const absl::StatusOr<v1::Lineup>* OutcomeOf(uint64_t ticket) const;

  // Who else is there, for a node that has arrived.
  std::string Describe(const v1::MeetRequest& request) const;

 private:
  struct Waiter {
    const v1::GroupNode& node() const { return request.node(); }

    v1::MeetRequest request;
    Time since;
    int calls = 1;
  };

  using Waiters = std::vector<const Waiter*>;
  using QueueKey = std::tuple<std::string, std::string, int>;
  using Outcome = std::shared_ptr<const absl::StatusOr<v1::Lineup>>;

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
  std::map<QueueKey, std::list<Waiter>> queues_;  // In each, who has waited longest is first.
  std::map<QueueKey, FailedGroup> failed_groups_;
  std::map<uint64_t, Outcome> outcomes_;  // By ticket.
  std::multimap<Time, uint64_t> expiries_;
};

}  // namespace rowfleet
