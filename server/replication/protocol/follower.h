#pragma once

#include <map>

#include "server/replication/protocol/context.h"

namespace rowfleet::replication {

// A backup, or a joiner that is not yet in the view.
class Follower {
 public:
  // `context` outlives it.
  explicit Follower(Context& context) : context_(context), heard_(context.now) {}

  void Tick();
  void OnAppendEntries(const AppendEntries& append);  // From the view's primary.
  void OnApplied();
  void OnPrimaryDisconnected() { disconnected_ = true; }

  // The view has a new reign, and still has this copy if it had it before.
  void OnNewPrimary();

  // For a backup: the store has just answered, and its view has been taken up.
  void OnStoreAnswer();

  // Whether it is a joiner with a part of the state, which only its own primary can complete.
  bool IsHalfCopied() const { return has_started_ && !context_.view.Has(context_.self); }

 private:
  bool SuspectsPrimary() const;
  void Begin(const Start& start);
  void Release();
  void SendAck();

  Context& context_;
  bool has_started_ = false;  // It has had the Start of this reign.
  bool disconnected_ = false;
  Time heard_;
  Time promised_until_ = {};
  Time echo_ = {};
  std::map<Index, PayloadPtr> pieces_;  // Those that came before their turn.
  size_t unreported_bytes_ = 0;         // Applied since the last ack.
};

}  // namespace rowfleet::replication
