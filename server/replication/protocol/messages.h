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

// From the primary. With no records and no pieces, it is a heartbeat. A follower may send one with
// only the view to that view's primary, which may not know that it has been handed the partition.
struct AppendEntries {
  View view;
  Time sent = {};  // On the primary's clock.
  Index committed = 0;
  Duration lease = {};  // For how long from its arrival the follower is not to take over.
  std::optional<Start> start = {};
  Index first = 0;  // The index of records[0].
  std::vector<Record> records = {};
  std::vector<Piece> pieces = {};
  bool repeats = false;  // A retransmission, which a connection that is still busy may drop.
};

// From a follower to the primary. Its times are on the primary's clock.
struct Ack {
  uint64_t term;   // 0 from the first release, which does not say.
  Time echo;       // The latest `sent` that has arrived.
  Time lease_end;  // The latest `sent` plus `lease`. The follower will not take over before then.
  Index held;
  Index applied;
  bool resigns = false;  // The follower cannot go on, or is stopping, and asks to be removed.
  bool idle = false;     // It has applied all that it can, and waits for more to arrive.

  // The host fills this in and reads it: whether its state is still preparing for a later entry.
  bool preparing = false;
};

// Asks the primary for an invitation, which is a Start. The sender's id is the one that the copy
// will have once it is invited.
struct Join {
  // The sender was a backup in this term and has kept its state, so it would rather be sent the
  // entries that it has missed, under its old id.
  bool has_state = false;

  // The host fills these in and checks them. The protocol does not look at them.
  std::vector<std::string> features = {};
};

struct Message {
  ReplicaId from;
  ReplicaId to;
  std::variant<AppendEntries, Ack, Join> body;
};

}  // namespace rowfleet::replication
