#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/replication/protocol/context.h"

namespace rowfleet::replication {

// What a primary knows of one follower, and what it has sent to it.
struct FollowerProgress {
  // A joiner passes through all three stages, in order.
  enum class Stage {
    kCopying,  // Commits and leases do not wait for the joiner.
    // The joiner has the whole state and may be in the view, so commits and leases need it.
    kAwaited,
    kInView,
  };

  FollowerProgress(const Context& context, const ReplicaId& who, Stage first_stage, Start first);

  bool IsNeeded() const { return stage != Stage::kCopying; }

  // Builds a message of everything that the follower has not been sent, and counts that as sent. If
  // there is nothing, the message is a heartbeat.
  AppendEntries NextAppend(const Context& context);
  void Send(Context& context) { context.Send(member, NextAppend(context)); }

  // Sends again what has long had no answer, or a heartbeat if one is due.
  void Tick(Context& context);

  void OnAck(const Context& context, const Ack& ack);

  // Whether the follower has been silent too long, is too far behind, or may differ from the
  // primary because either has had a fault.
  bool HasFailed(const Context& context) const;

  ReplicaId member;
  Stage stage;
  bool disconnected = false;
  bool resigned = false;
  bool dismissed = false;
  std::optional<Start> start;  // Set until the follower has answered.

  Index sent;
  Index held;
  Index applied;
  Time echo = {};  // The latest send time that the follower has echoed. Its promise runs from here.
  Time heard;
  Time progressed;
  Time applying;  // When the follower last applied something, or had nothing to apply.
  Time last_sent = {};

  // The fields below are used while the state is copied to a joiner.
  uint64_t markers = 0;
  std::vector<Index> open_markers = {};  // The markers that the joiner has yet to apply.
  std::vector<Piece> pieces = {};        // The pieces captured so far for those markers.
  size_t pieces_sent = 0;
  bool all_captured = false;
  Time awaited_since = {};
};

}  // namespace rowfleet::replication
