#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "collective/collective_call.h"

namespace rowfleet::collective {

using DoneCallback = std::function<void(const absl::Status&)>;

// Sorts the calls of one node's peers into rounds: each peer's n-th call belongs to round n. Not
// thread-safe: the Communicator guards it with its mutex.
class CallMatcher {
 public:
  struct RoundCalls {
    void Complete(const absl::Status& status) const {
      for (const DoneCallback& one : done) one(status);
    }

    std::vector<CollectiveCall> calls;  // Sorted by first peer.
    std::vector<DoneCallback> done;
    Time since;  // When the first of the calls was made.
  };

  explicit CallMatcher(std::span<const PeerId> peers);

  // `call` must be for one of the node's peers, or for all of them. A call for all becomes invalid
  // if some peers have already made their own calls for that round.
  void Add(CollectiveCall call, DoneCallback done, Time now);

  // Removes and returns the next round, if all the peers have called.
  std::optional<RoundCalls> TakeReady();
  std::deque<RoundCalls> TakeAll();

  // The next round, or null if no peer has called, and the peers that have yet to call for it.
  const RoundCalls* front() const { return rounds_.empty() ? nullptr : &rounds_.front(); }
  std::vector<PeerId> Missing() const { return PeersWithCount(0); }

 private:
  std::vector<PeerId> PeersWithCount(size_t count) const;

  std::map<PeerId, size_t> call_counts_;  // How many of `rounds_` each peer has called for.
  std::deque<RoundCalls> rounds_;
};

}  // namespace rowfleet::collective
