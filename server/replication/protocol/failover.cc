// How a partition gets a new primary. Nobody appoints one: a backup that suspects its primary reads
// the view store, and then asks it for a view with itself as the primary. The store takes only one
// view for each epoch, so among several backups the first to ask wins.
#include "server/replication/protocol/follower.h"

namespace rowfleet::replication {

bool Follower::SuspectsPrimary() const {
  if (context_.now < promised_until_) return false;
  // A faulty copy waits longer, so that any other backup takes over first.
  if (context_.faulty) return context_.HasWatchedFor(2 * context_.options.silence, heard_);
  return disconnected_ || context_.HasWatchedFor(context_.options.silence, heard_);
}

void Follower::Tick() {
  const bool is_member = context_.view.Has(context_.self);
  // After a handover, the new primary may not have heard of its view.
  if (is_member && !has_started_)
    context_.Send(context_.view.primary, AppendEntries{context_.view});
  const bool is_idle =
      SuspectsPrimary() || context_.leaving || IsReturning() || (!is_member && !has_started_);
  if (context_.proposed || !is_idle || !context_.StoreCallIsDue()) return;
  context_.actions.emplace_back(ReadView{});
  // Ack again, as the primary may be silent only because it is waiting to hear from this copy.
  if (has_started_) SendAck();
  if (is_member || context_.leaving) return;
  // A joiner keeps its state until it is invited, as it may have been admitted without knowing.
  ReplicaId next = context_.self;
  next.attempt = ++context_.attempts;
  context_.actions.emplace_back(Message{next, context_.view.primary, Join{IsReturning()}});
}

// Once a backup has proposed a takeover, it cannot follow its primary until the store replies. So
// it proposes only after a read has shown that the store is up, and a false alarm costs nothing.
void Follower::OnStoreAnswer() {
  if (context_.proposed || !SuspectsPrimary()) return;
  View next = context_.view;
  std::erase(next.members, next.primary);
  next.primary = context_.self;
  next.term = next.epoch + 1;
  context_.ProposeView(std::move(next));
}

}  // namespace rowfleet::replication
