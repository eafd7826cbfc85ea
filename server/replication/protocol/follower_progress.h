#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/replication/protocol/context.h"

namespace rowfleet::replication {

// What a primary knows of one follower, and what it has sent to it.
struct FollowerProgress {
  // A joiner starts at kCatchingUp, and passes through the later stages in order. A backup that is
  // removed for its silence goes back to kAbsent.
  enum class Stage {
    kAbsent,      // The log is kept for it, in case it asks to come back.
    kCatchingUp,  // It is sent the pieces or entries that it lacks. Commits and leases do not wait.
    // It has the whole state and may be in the view, so commits and leases need it.
    kAwaited,
    kInView,
  };

  FollowerProgress(const Context& context, const ReplicaId& who, Stage first_stage, Start first);

  bool IsNeeded() const { return stage >= Stage::kAwaited; }
  void Enter(Stage next, const Context& context);

  // Whether there are entries or pieces that it may be sent now.
  bool HasNews(const Context& context) const;

  // Builds a message of that news, and counts it as sent. With no news the message is a heartbeat.
  AppendEntries NextAppend(const Context& context);
  void Send(Context& context) { context.Send(member, NextAppend(context)); }

  // Sends again what has long had no answer, or a heartbeat if one is due.
  void Tick(Context& context);

  void OnAck(const Context& context, const Ack& ack);

  // Lets the backlog of a follower outside the view grow while it is absent or stalled, so that
  // writes do not wait for it.
  void ExcuseIfStalled(const Context& context);

  // Whether writes must wait until it has applied more.
  bool FillsWindow(const Context& context) const;

  // Whether the follower has been silent too long, is too far behind, is stopping, or may differ
  // from the primary because either has had a fault.
  bool HasFailed(const Context& context) const;
  bool IsSilent(const Context& context) const;

  ReplicaId member;
  Stage stage;
  Time stage_since;
  bool disconnected = false;
  bool resigned = false;
  bool dismissed = false;
  bool was_silent = false;     // When the last change of the view was proposed.
  std::optional<Start> start;  // Set until the follower has answered.

  Index sent;
  Index held;
  Index applied;
  Time heard;
  Time progressed;
  Time applying;  // When it last applied something, had nothing to apply, or waited for its link.
  Time advanced;  // When it last received or applied something, or had nothing to apply.
  Time last_heartbeat = {};

  Time echo = {};                   // The latest send time that the follower has echoed.
  Time lease_end = {};              // It has promised not to take over before this.
  Clock::duration round_trip = {};  // The longest of late.

  // How many bytes of the log a follower outside the view may be behind, beyond its window. Each
  // byte that it applies takes half a byte off, so writes get half of its speed until it has caught
  // up, and it always does.
  size_t backlog = 0;

  // The fields below are used while the state is copied to a joiner.
  uint64_t markers = 0;
  std::vector<Index> open_markers = {};  // The markers that the joiner has yet to apply.
  std::vector<Piece> pieces = {};        // The pieces captured so far for those markers.
  size_t pieces_sent = 0;
  bool all_captured = false;
};

}  // namespace rowfleet::replication
