// What copies say to each other. Any message may be lost, repeated or late.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "server/replication/protocol/log.h"

namespace rowfleet::replication {

// Where a primary's entries for one follower begin. The primary repeats it until the follower has
// answered.
struct Start {
  Index first;
  // The terms of the entries, from `first` on, that the primary held when it took over. A follower
  // drops its own entries from the first one that does not match.
  std::vector<uint64_t> terms = {};
};

// A part of the state, as it was at a marker.
struct Piece {
  Index marker;
  PayloadPtr payload;
};

// From the primary. With no records and no pieces, it is a heartbeat.
struct AppendEntries {
  View view;
  Time sent;  // On the primary's clock.
  Index committed;
  std::optional<Start> start = {};
  Index first = 0;  // The index of records[0].
  std::vector<Record> records = {};
  std::vector<Piece> pieces = {};
  bool repeats = false;  // A retransmission, which a connection that is still busy may drop.
};

// From a follower to the primary. It needs no term, because a ReplicaId is primary in at most one.
// It also promises not to take over for a lease from when the message sent at `echo` arrived.
struct Ack {
  Time echo;
  Index held;
  Index applied;
  bool resigns = false;  // The follower cannot go on, and asks to be removed.
};

// Asks the primary for an invitation, which is a Start. The sender's id is the one that the copy
// will have once it is invited.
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
