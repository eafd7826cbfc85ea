#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "collective/collective_call.h"

namespace rowfleet::collective {

using DoneCallback = std::function<void(const absl::Status&)>;

// Sorts the calls of one node into rounds: each peer's n-th call belongs to the n-th.
class CallMatcher {
 public:
  struct RoundCalls {
    void Complete(const absl::Status& status) const {
      for (const DoneCallback& one : done) one(status);
    }

    std::vector<CollectiveCall> calls;  // By peer.
    std::vector<DoneCallback> done;
    Time since;  // Its first call.
  };

  explicit CallMatcher(std::span<const PeerId> peers);

  // `call` is for one of the peers, or for all.
  void Add(CollectiveCall call, DoneCallback done, Time now);

  // The next round, if all the peers have called.
  std::optional<RoundCalls> TakeReady();
  std::deque<RoundCalls> TakeAll();

  // The next round, if any peer has called, and the peers that have not.
  const RoundCalls* front() const { return rounds_.empty() ? nullptr : &rounds_.front(); }
  std::vector<PeerId> Missing() const { return PeersWithCount(0); }

 private:
  std::vector<PeerId> PeersWithCount(size_t count) const;

  std::map<PeerId, size_t> call_counts_;  // How many of the entries each has joined.
  std::deque<RoundCalls> rounds_;
};

}  // namespace rowfleet::collective
