// What copies say to each other. Any message may be lost, repeated or late.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "server/replication/protocol/log.h"

namespace rowfleet::replication {

// Where a primary's entries for one follower begin. It is sent until the follower has answered.
struct Start {
  Index first;
  // Of the entries from `first` on that the primary had when it took over. A follower drops its
  // own from the first that is not among these.
  std::vector<uint64_t> terms = {};
};

// A part of the state, as it was at a marker.
struct Piece {
  Index marker;
  PayloadPtr payload;
};

// From the primary. With nothing in it, it is a heartbeat.
struct AppendEntries {
  View view;
  Time sent;  // On the primary's clock.
  Index committed;
  std::optional<Start> start = {};
  Index first = 0;  // Of `records`.
  std::vector<Record> records = {};
  std::vector<Piece> pieces = {};
  bool repeats = false;  // It has nothing new, so a line that is still busy may as well drop it.
};

// From a follower, to a member that is primary in one reign alone. It also promises not to take
// over for a lease from when it heard `echo`.
struct Ack {
  Time echo;
  Index held;
  Index applied;
  bool resigns = false;  // It cannot go on, and asks to be removed.
};

// From the member that a copy will be, once it is invited with a Start.
struct Join {
  // The host fills these in and checks them. The protocol does not look at them.
  std::vector<std::string> features = {};
};

struct Message {
  ReplicaId from;
  ReplicaId to;
  std::variant<AppendEntries, Ack, Join> body;
};

}  // namespace rowfleet::replication
