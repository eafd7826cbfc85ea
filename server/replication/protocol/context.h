#pragma once

#include <optional>
#include <vector>

#include "server/replication/protocol/actions.h"
#include "server/replication/protocol/options.h"

namespace rowfleet::replication {

// What a copy has in either role.
struct Context {
  template <typename Body>
  void Send(const ReplicaId& to, Body body) {
    actions.emplace_back(Message{self, to, std::move(body)});
  }

  // Asks for the next view. Until one with that epoch is seen, it may or may not be the store's.
  void ProposeView(View next) {
    next.epoch = view.epoch + 1;
    proposed = next;
    actions.emplace_back(SwapView{std::move(next)});
    next_store_call = now + options.resend;
  }

  // Whether it is time to call the store again.
  bool StoreCallIsDue() {
    if (now < next_store_call) return false;
    next_store_call = now + options.resend;
    return true;
  }

  // Whether `span` has passed since `then`, with this process running to see it.
  bool HasWatchedFor(Duration span, Time then) const {
    return now - std::max(then, awake_since) >= span;
  }

  const Options options;
  ReplicaId self;
  View view;
  Time now;
  Time awake_since = now;
  uint32_t attempts = self.attempt;  // The highest that this process has used.
  bool faulty = false;               // As a follower, it has failed to apply an entry.
  std::optional<View> proposed = {};
  Time next_store_call = now;
  Log log{};
  std::vector<Action> actions = {};
};

}  // namespace rowfleet::replication
