#pragma once

#include <optional>
#include <vector>

#include "server/replication/protocol/actions.h"
#include "server/replication/protocol/options.h"

namespace rowfleet::replication {

// The state that a Replica keeps in either role, and shares with its Primary or Follower.
struct Context {
  template <typename Body>
  void Send(const ReplicaId& to, Body body) {
    actions.emplace_back(Message{self, to, std::move(body)});
  }

  // Asks the store for the next view. Until a view with that epoch is seen, this copy cannot know
  // whether the store has taken the proposal.
  void ProposeView(View next) {
    next.epoch = view.epoch + 1;
    proposed = next;
    actions.emplace_back(SwapView{std::move(next)});
    next_store_call = now + options.resend;
  }

  // Whether it is time to call the store again. If so, the next call is due after `resend`.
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
  uint32_t attempts = self.attempt;  // The highest attempt that this process has used.
  bool faulty = false;               // This follower has failed to apply an entry.
  bool leaving = false;  // This server is stopping, and asks to be left out of the view.
  std::optional<View> proposed = {};
  Time next_store_call = now;
  Log log{};
  std::vector<Action> actions = {};
};

}  // namespace rowfleet::replication
