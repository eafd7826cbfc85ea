// How a primary gives its partition to a backup, because it is stopping or because the backup is
// on the preferred server. Nobody waits for a timeout:
//
//   1. The primary reads the view store, to see that it is up.
//   2. It takes no more entries, until all in its log are applied.
//   3. It gives up its lease, and asks the store for a view with the successor as the primary.
//   4. It tells the successor of that view.
//
// The successor need not wait out its promise, as the lease that rested on it is gone. The old
// primary stays in the view as a backup, even if it is stopping, in case the successor has just
// died.
#include "server/replication/protocol/primary.h"

namespace rowfleet::replication {

bool Primary::IsLastCopy() const {
  const auto stays = [](const FollowerProgress& progress) {
    return progress.stage == FollowerProgress::Stage::kInView && !progress.resigned;
  };
  return std::ranges::none_of(followers_, stays) && !IsHandingOver();
}

bool Primary::IsHandingOver() const {
  return context_.proposed && context_.proposed->primary != context_.self;
}

const FollowerProgress* Primary::FindSuccessor() const {
  const Options& options = context_.options;
  const Log& log = context_.log;
  const auto is_preferred = [&](const FollowerProgress& progress) {
    return progress.member.server == options.preferred_server;
  };
  const FollowerProgress* best = nullptr;
  for (const FollowerProgress& progress : followers_) {
    const bool is_fit = progress.stage == FollowerProgress::Stage::kInView && !progress.start &&
                        !progress.disconnected && !progress.HasFailed(context_) &&
                        !context_.HasWatchedFor(options.stall(), progress.heard);
    // A new term would make a joiner start again, which only stopping is worth.
    if (!is_fit && !context_.leaving) return nullptr;
    if (is_fit && (best == nullptr || std::pair(is_preferred(progress), progress.applied) >
                                          std::pair(is_preferred(*best), best->applied))) {
      best = &progress;
    }
  }
  if (best == nullptr || context_.leaving) return best;
  const bool keeps_up = best->applied >= log.applied ||
                        context_.now - log[best->applied + 1].applied < options.stall();
  const bool is_due = context_.now >= next_rebalance_ &&
                      context_.now - best->stage_since >= options.rebalance_after;
  return is_preferred(*best) && keeps_up && is_due ? best : nullptr;
}

void Primary::ContinueHandover() {
  const FollowerProgress* const successor = FindSuccessor();
  const bool is_drained = context_.log.applied == context_.log.last();
  const bool is_late = context_.HasWatchedFor(context_.options.stall(), *draining_since_);
  if (successor != nullptr && !is_drained && !is_late) return;
  draining_since_.reset();
  if (successor == nullptr || !is_drained) {
    next_rebalance_ = context_.now + context_.options.lag;
    return;
  }
  View next = context_.view;
  next.primary = successor->member;
  next.term = next.epoch + 1;
  context_.ProposeView(std::move(next));
}

}  // namespace rowfleet::replication
