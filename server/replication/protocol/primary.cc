#include "server/replication/protocol/primary.h"

#include "base/status.h"

namespace rowfleet::replication {
namespace {

using Stage = FollowerProgress::Stage;

// Several pieces are in flight at once, so that capturing, sending and installing overlap.
constexpr size_t kOpenMarkers = 4;

}  // namespace

Primary::Primary(Context& context) : context_(context), inherited_(context.log.last()) {
  context_.awake_since = context_.now;  // No follower is behind this primary yet.
  const Log& log = context_.log;
  Start start{log.committed + 1};
  for (Index index = start.first; index <= log.last(); ++index)
    start.terms.push_back(log[index].record.term);
  for (const ReplicaId& member : context_.view.members) {
    invited_[{member.server, member.incarnation}].attempt = member.attempt;
    if (member != context_.self)
      followers_.emplace_back(context_, member, Stage::kInView, start).Send(context_);
  }
}

FollowerProgress* Primary::Find(const ReplicaId& member) {
  const auto found = std::ranges::find(followers_, member, &FollowerProgress::member);
  return found == followers_.end() ? nullptr : &*found;
}

absl::StatusOr<Index> Primary::Propose(PayloadPtr payload, Limits limits) {
  const size_t copies = context_.view.members.size();
  if (limits == Limits::kApply && std::cmp_less(copies, context_.options.min_copies)) {
    return FailedPrecondition("the partition has ", copies, " of the ", context_.options.min_copies,
                              " copies that a write needs");
  }
  if (draining_since_ || IsHandingOver()) return ResourceExhausted("the primary is handing over");
  if (limits == Limits::kApply && IsWindowFull()) {
    return ResourceExhausted("a copy has yet to apply ", FormatBytes(context_.log.bytes()));
  }
  return context_.log.Append({context_.view.term, std::move(payload)}, context_.now);
}

bool Primary::IsWindowFull() const {
  const Log& log = context_.log;
  return log.BytesAfter(log.applied) >= context_.options.window_bytes ||
         std::ranges::any_of(followers_, [this](const FollowerProgress& progress) {
           return progress.FillsWindow(context_);
         });
}

Time Primary::ReadLease() const {
  // An earlier primary may have acknowledged any inherited entry, so reads wait for them all.
  if (context_.log.applied < inherited_ || IsHandingOver()) return Time();
  Time end = context_.now + context_.options.lease;
  for (const FollowerProgress& progress : followers_) {
    if (progress.IsNeeded()) end = std::min(end, progress.lease_end);
  }
  return end;
}

void Primary::Tick() {
  for (FollowerProgress& progress : followers_) progress.Tick(context_);
}

void Primary::AskForAcks() {
  for (FollowerProgress& progress : followers_) {
    if (progress.stage == Stage::kInView && !progress.IsSilent(context_)) progress.Send(context_);
  }
}

void Primary::OnAck(const ReplicaId& from, const Ack& ack) {
  if (ack.term != 0 && ack.term != context_.view.term) return;
  if (FollowerProgress* const progress = Find(from)) progress->OnAck(context_, ack);
}

void Primary::OnJoin(const ReplicaId& from, const Join& join) {
  Invited& invited = invited_[{from.server, from.incarnation}];
  if (from.attempt <= invited.attempt || context_.now < invited.not_before) return;
  std::erase_if(followers_, [&](const FollowerProgress& progress) {
    return progress.stage == Stage::kAbsent && progress.member.server == from.server &&
           !(join.has_state && progress.member.IsSameProcess(from));
  });
  // A process is not invited while an earlier attempt of it is still tracked. An invitation thus
  // tells the joiner that none of its earlier attempts can still be admitted.
  for (FollowerProgress& earlier : followers_) {
    if (!earlier.member.IsSameProcess(from)) continue;
    if (earlier.stage == Stage::kAbsent) earlier.Enter(Stage::kCatchingUp, context_);
    return;
  }
  invited.attempt = from.attempt;
  followers_.emplace_back(context_, from, Stage::kCatchingUp, Start{context_.log.last() + 1})
      .Send(context_);
}

void Primary::OnDisconnected(const ReplicaId& member) {
  if (FollowerProgress* const progress = Find(member)) progress->disconnected = true;
}

void Primary::OnFault() {
  for (FollowerProgress& progress : followers_) progress.dismissed = true;
}

std::map<int, uint64_t> Primary::Lags() const {
  std::map<int, uint64_t> lags;
  for (const FollowerProgress& progress : followers_) {
    if (progress.stage == Stage::kAbsent) continue;
    lags[progress.member.server] =
        context_.log.applied - std::min(context_.log.applied, progress.applied);
  }
  return lags;
}

void Primary::OnCaptured(Index index, PayloadPtr piece, bool last) {
  for (FollowerProgress& progress : followers_) {
    if (std::ranges::count(progress.open_markers, index) == 0) continue;
    progress.pieces.push_back({index, std::move(piece)});
    progress.all_captured |= last;
    return;
  }
}

void Primary::OnViewChanged() {
  for (FollowerProgress& progress : followers_) {
    if (context_.view.Has(progress.member)) {
      progress.Enter(Stage::kInView, context_);
    } else if (progress.stage == Stage::kInView) {
      // One that answered, and was too slow or had a fault, would not be helped by the log.
      progress.dismissed |= progress.start || !progress.was_silent;
      progress.Enter(Stage::kAbsent, context_);
      // One that is stopping waits to hear this.
      if (progress.resigned) progress.Send(context_);
    }
  }
  std::erase_if(followers_, [this](const FollowerProgress& progress) {
    return progress.stage == Stage::kAbsent && progress.HasFailed(context_);
  });
}

void Primary::Advance() {
  DropFailedFollowers();
  if (draining_since_) ContinueHandover();
  for (FollowerProgress& progress : followers_) {
    if (progress.stage == Stage::kCatchingUp && !progress.start) CopyStateTo(progress);
  }
  const bool may_propose = !context_.proposed && !draining_since_;
  if (may_propose && (NextView() || FindSuccessor() != nullptr) && context_.StoreCallIsDue())
    context_.actions.emplace_back(ReadView{});

  Log& log = context_.log;
  const Index committed_before = log.committed;
  Commit();
  Release();
  SendNews(committed_before);
  Index applied_by_all = log.applied;
  for (FollowerProgress& progress : followers_) {
    progress.ExcuseIfStalled(context_);
    applied_by_all = std::min(applied_by_all, progress.applied);
  }
  log.DropThrough(applied_by_all);
}

// Only a new view drops one that is in the view, or whose admission may still reach the store.
void Primary::DropFailedFollowers() {
  std::erase_if(followers_, [this](const FollowerProgress& progress) {
    const bool may_be_in_view = progress.stage == Stage::kInView ||
                                (context_.proposed && context_.proposed->Has(progress.member));
    if (may_be_in_view || !progress.HasFailed(context_)) return false;
    const bool has_answered = !progress.disconnected && !progress.IsSilent(context_);
    if (progress.stage != Stage::kAbsent && has_answered && !progress.dismissed) {
      invited_[{progress.member.server, progress.member.incarnation}].not_before =
          context_.now + context_.options.lag;
    }
    return true;
  });
}

void Primary::SendNews(Index committed_before) {
  const Log& log = context_.log;
  for (FollowerProgress& progress : followers_) {
    if (progress.start || progress.stage == Stage::kAbsent) continue;
    // Unless it may soon be waited for, a follower learns of a commit with the next entry or
    // heartbeat, which saves two messages.
    const bool is_urgent = !progress.IsNeeded() || draining_since_ ||
                           log.BytesAfter(progress.applied) > context_.options.window_bytes / 2;
    if (progress.HasNews(context_) || (is_urgent && log.committed > committed_before))
      progress.Send(context_);
  }
}

void Primary::CopyStateTo(FollowerProgress& joiner) {
  if (draining_since_ || IsHandingOver()) return;
  while (!joiner.all_captured && joiner.open_markers.size() < kOpenMarkers) {
    const Marker marker{joiner.member, joiner.markers++};
    joiner.open_markers.push_back(
        context_.log.Append({context_.view.term, nullptr, marker}, context_.now));
  }
  if (!joiner.open_markers.empty() || joiner.backlog > 0) return;
  joiner.Enter(Stage::kAwaited, context_);
  joiner.Send(context_);
}

// The joiner's promise must outlast every lease that was granted before leases needed its promise.
bool Primary::MayAdmit(const FollowerProgress& joiner) const {
  return joiner.stage == Stage::kAwaited && joiner.held >= context_.log.committed &&
         joiner.lease_end >= joiner.stage_since + context_.options.lease &&
         std::ranges::count(context_.view.members, joiner.member.server, &ReplicaId::server) == 0;
}

// A change is proposed only after the store has answered a read. Otherwise a primary that is cut
// off from everything would remove healthy backups.
void Primary::OnStoreAnswer() {
  if (context_.proposed || draining_since_) return;
  // A handover comes last, as the log cannot drain while a member has failed.
  if (std::optional<View> next = NextView()) {
    for (FollowerProgress& progress : followers_) progress.was_silent = progress.IsSilent(context_);
    context_.ProposeView(*std::move(next));
  } else if (FindSuccessor() != nullptr) {
    draining_since_ = context_.now;
  }
}

std::optional<View> Primary::NextView() const {
  const auto leaves = [this](const FollowerProgress& progress) {
    return progress.stage == Stage::kInView && progress.HasFailed(context_);
  };
  const auto changing = std::ranges::find_if(followers_, [&](const FollowerProgress& progress) {
    return leaves(progress) || MayAdmit(progress);
  });
  if (changing == followers_.end()) return std::nullopt;
  View next = context_.view;
  if (std::erase(next.members, changing->member) == 0) next.members.push_back(changing->member);
  return next;
}

void Primary::Commit() {
  Index held_by_all = context_.log.last();
  for (const FollowerProgress& progress : followers_) {
    if (progress.IsNeeded()) held_by_all = std::min(held_by_all, progress.held);
  }
  context_.log.committed = std::max(context_.log.committed, held_by_all);
}

void Primary::Release() {
  Log& log = context_.log;
  for (; log.released < log.committed; ++log.released) {
    const Index index = log.released + 1;
    const Record& record = log[index].record;
    if (record.marker && record.term == context_.view.term &&
        Find(record.marker->joiner) != nullptr) {
      context_.actions.emplace_back(Capture{index, *record.marker});
    } else {
      context_.actions.emplace_back(Apply{
          index, record.payload, std::ssize(context_.view.members) >= context_.options.min_copies});
    }
  }
}

}  // namespace rowfleet::replication
