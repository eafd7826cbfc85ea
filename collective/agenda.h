#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "collective/request.h"

namespace rowfleet::collective {

using Done = std::function<void(const absl::Status&)>;

// Sorts the calls of one node into rounds: each peer's n-th call belongs to the n-th.
class Agenda {
 public:
  struct Entry {
    void Complete(const absl::Status& status) const {
      for (const Done& one : done) one(status);
    }

    std::vector<Request> requests;  // By peer.
    std::vector<Done> done;
    Time since;  // Its first call.
  };

  explicit Agenda(std::span<const PeerId> peers);

  // `request` is for one of the peers, or for all.
  void Add(Request request, Done done, Time now);

  // The next round, if all the peers have called.
  std::optional<Entry> TakeWhole();
  std::deque<Entry> TakeAll();

  // The next round, if any peer has called, and the peers that have not.
  const Entry* front() const { return entries_.empty() ? nullptr : &entries_.front(); }
  std::vector<PeerId> Missing() const { return PeersAt(0); }

 private:
  std::vector<PeerId> PeersAt(size_t calls) const;

  std::map<PeerId, size_t> calls_;  // How many of the entries each has joined.
  std::deque<Entry> entries_;
};

}  // namespace rowfleet::collective
