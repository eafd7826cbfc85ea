// Follower is the half of a Replica that runs on a backup, or on a joiner that is not yet in the
// view. It stores and acknowledges the primary's entries, and releases the committed ones to the
// host. failover.cc has the part that takes over from a silent primary.
//
// Threads: only its Replica calls it.
//
// Invariants: a follower proposes no takeover before its last promise has run out, and makes no new
// promise while a proposal of its own is undecided.
#pragma once

#include <map>

#include "server/replication/protocol/context.h"

namespace rowfleet::replication {

class Follower {
 public:
  // `context` must outlive this object.
  explicit Follower(Context& context) : context_(context), heard_(context.now) {}

  void Tick();
  void OnAppendEntries(const AppendEntries& append);  // From the view's primary.
  void OnApplied();
  void OnPrimaryDisconnected() { disconnected_ = true; }

  // The view has a new term. If this copy was a member before, it still is.
  void OnNewPrimary();

  // Called on a backup when the store has just answered, and its view has been adopted.
  void OnStoreAnswer();

  // Whether this is a joiner with part of the state, which only the same primary can complete.
  bool IsHalfCopied() const { return has_started_ && !context_.view.Has(context_.self); }

  // A view of the same term has dropped this backup. Returns whether its state is still of use.
  bool OnRemoved();
  // Whether this is such a copy, which lacks only the latest entries.
  bool IsReturning() const { return was_removed_ && IsHalfCopied(); }

  void OnLeaving();

  // When this backup will suspect a primary whose connection is lost, or else Time::max().
  Time TakeoverTime() const { return disconnected_ ? promised_until_ : Time::max(); }

 private:
  bool SuspectsPrimary() const;
  void Begin(const Start& start);
  void Release();
  void SendAck();

  Context& context_;
  bool has_started_ = false;  // The Start of this term has arrived.
  bool disconnected_ = false;
  Time heard_;
  Time promised_until_ = {};
  Time echo_ = {};
  Time lease_end_ = {};
  bool was_removed_ = false;
  std::map<Index, PayloadPtr> pieces_;  // Pieces that arrived before their markers' turn.
  size_t unreported_bytes_ = 0;         // Applied since the last ack.
};

}  // namespace rowfleet::replication
