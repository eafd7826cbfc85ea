// What a Replica asks of its host, which has the network, the view store and the state.
#pragma once

#include <cstdint>
#include <variant>

#include "server/replication/protocol/messages.h"

namespace rowfleet::replication {

// The host answers ReadView and SwapView with Replica::OnView(), if the store answers at all.
struct ReadView {};
struct SwapView {
  View view;  // Stored only if the store holds the epoch before this one.
};

// The remaining actions work on the replicated state. The host performs them in order, and reports
// each Apply, Capture and Install with Replica::OnApplied(), unless a Wipe has been asked for
// since.
struct Apply {
  Index index;
  PayloadPtr payload;  // Null if there is nothing to do. A joiner skips the parts that it lacks.
  // Whether the client may be told OK once the entry is applied. False on a follower, and while the
  // view has fewer than `min_copies`.
  bool may_acknowledge;
};

// Reads one piece of the state for a joiner. The host passes the piece to Replica::OnCaptured()
// before it calls OnApplied().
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

// This primary has handed over, and goes on as a backup with its state. All its entries have been
// applied. The host tells the callers that still wait to try again elsewhere.
struct Demote {};

using Action = std::variant<Message, ReadView, SwapView, Apply, Capture, Install, Wipe, Demote>;

}  // namespace rowfleet::replication
