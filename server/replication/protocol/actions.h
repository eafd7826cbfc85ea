// What a Replica asks of its host, which has the network, the view store and the state.
#pragma once

#include <cstdint>
#include <variant>

#include "server/replication/protocol/messages.h"

namespace rowfleet::replication {

// The host answers these two with Replica::OnView(), if the store answers at all.
struct ReadView {};
struct SwapView {
  View view;  // It is stored only if the store has the epoch before it.
};

// Work on the state. The host does it in order, and reports each Apply, Capture and Install with
// Replica::OnApplied(), unless a Wipe has been asked for since.
struct Apply {
  Index index;
  PayloadPtr payload;    // Null if there is nothing to do. A joiner skips the parts that it lacks.
  bool may_acknowledge;  // Once it is applied. False on a follower, and with under `min_copies`.
};

// The host gives the piece to Replica::OnCaptured() first.
struct Capture {
  Index index;
  Marker marker;
};

struct Install {
  Index index;
  PayloadPtr piece;
};

// This copy is to join afresh. The host stops serving, empties its state, and tells the callers
// whose entries it has not applied to try again elsewhere.
struct Wipe {};

using Action = std::variant<Message, ReadView, SwapView, Apply, Capture, Install, Wipe>;

}  // namespace rowfleet::replication
