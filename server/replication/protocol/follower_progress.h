#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/replication/protocol/context.h"

namespace rowfleet::replication {

// A primary's record of one follower, and its line to it.
struct FollowerProgress {
  // A joiner goes through all three.
  enum class Stage {
    kCopying,  // Commits and leases do not wait for it.
    kAwaited,  // It has the whole state. Commits and leases need it, as it may be in the view.
    kInView,
  };

  FollowerProgress(const Context& context, const ReplicaId& who, Stage first_stage, Start first);

  bool IsNeeded() const { return stage != Stage::kCopying; }

  // All that it has not been sent, which from now on counts as sent. With none it is a heartbeat.
  AppendEntries NextAppend(const Context& context);
  void Send(Context& context) { context.Send(member, NextAppend(context)); }

  // Sends again what has long had no answer, or a heartbeat if one is due.
  void Tick(Context& context);

  void OnAck(const Context& context, const Ack& ack);

  // Whether it has been silent too long, is too far behind, or is no true copy.
  bool HasFailed(const Context& context) const;

  ReplicaId member;
  Stage stage;
  bool disconnected = false;
  bool resigned = false;
  bool dismissed = false;
  std::optional<Start> start;  // Until it has answered.

  Index sent;
  Index held;
  Index applied;
  Time echo = {};  // Its lease runs from here.
  Time heard;
  Time progressed;
  Time applying;  // When it last applied something, or had nothing to.
  Time last_sent = {};

  // While it is copied to.
  uint64_t markers = 0;
  std::vector<Index> open_markers = {};  // Those that it has yet to apply.
  std::vector<Piece> pieces = {};        // Of those, as far as they are captured.
  size_t pieces_sent = 0;
  bool all_captured = false;
  Time awaited_since = {};
};

}  // namespace rowfleet::replication
