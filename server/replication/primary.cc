#include "server/replication/primary.h"

#include "base/status.h"

namespace rowfleet::replication {
namespace {

using Stage = Peer::Stage;

// So that capturing, sending and installing overlap.
constexpr size_t kOpenMarkers = 4;

}  // namespace

Primary::Primary(Context& context) : context_(context), inherited_(context.log.last()) {
  context_.awake_since = context_.now;  // No follower is behind this primary yet.
  const Log& log = context_.log;
  Start start{log.committed + 1};
  for (Index index = start.first; index <= log.last(); ++index)
    start.reigns.push_back(log[index].record.reign);
  for (const Member& member : context_.view.members) {
    invited_[{member.server, member.incarnation}].attempt = member.attempt;
    if (member != context_.self)
      peers_.emplace_back(context_, member, Stage::kInView, start).Send(context_);
  }
}

Peer* Primary::Find(const Member& member) {
  const auto found = std::ranges::find(peers_, member, &Peer::member);
  return found == peers_.end() ? nullptr : &*found;
}

absl::StatusOr<Index> Primary::Propose(PayloadPtr payload, Limits limits) {
  const size_t copies = context_.view.members.size();
  if (limits == Limits::kApply && std::cmp_less(copies, context_.options.min_copies)) {
    return FailedPrecondition("the partition has ", copies, " of the ", context_.options.min_copies,
                              " copies that a write needs");
  }
  if (limits == Limits::kApply && context_.log.bytes() >= context_.options.window_bytes) {
    return ResourceExhausted("a copy has yet to apply ", FormatBytes(context_.log.bytes()));
  }
  return context_.log.Append({context_.view.reign, std::move(payload)}, context_.now);
}

Time Primary::ReadLease() const {
  // An earlier primary may have acknowledged any of those.
  if (context_.log.applied < inherited_) return Time();
  Time granted = context_.now;
  for (const Peer& peer : peers_) {
    if (peer.IsNeeded()) granted = std::min(granted, peer.echo);
  }
  return granted == Time() ? granted : granted + context_.options.lease;
}

void Primary::Tick() {
  for (Peer& peer : peers_) peer.Tick(context_);
}

void Primary::OnAck(const Member& from, const Ack& ack) {
  if (Peer* const peer = Find(from)) peer->OnAck(context_, ack);
}

void Primary::OnJoin(const Member& from) {
  // So an invitation tells a joiner that no earlier attempt of its own can yet be admitted.
  const auto is_earlier = [&](const Peer& peer) { return peer.member.IsSameProcess(from); };
  Invited& invited = invited_[{from.server, from.incarnation}];
  if (from.attempt <= invited.attempt || context_.now < invited.not_before ||
      std::ranges::any_of(peers_, is_earlier)) {
    return;
  }
  invited.attempt = from.attempt;
  peers_.emplace_back(context_, from, Stage::kCopying, Start{context_.log.last() + 1})
      .Send(context_);
}

void Primary::OnDisconnected(const Member& member) {
  if (Peer* const peer = Find(member)) peer->disconnected = true;
}

void Primary::OnFault() {
  for (Peer& peer : peers_) peer.dismissed = true;
}

std::map<int, uint64_t> Primary::Lags() const {
  std::map<int, uint64_t> lags;
  for (const Peer& peer : peers_) {
    lags[peer.member.server] = context_.log.applied - std::min(context_.log.applied, peer.applied);
  }
  return lags;
}

void Primary::OnCaptured(Index index, PayloadPtr piece, bool last) {
  for (Peer& peer : peers_) {
    if (std::ranges::count(peer.open_markers, index) == 0) continue;
    peer.pieces.push_back({index, std::move(piece)});
    peer.all_captured |= last;
    return;
  }
}

void Primary::OnViewChanged() {
  const View& view = context_.view;
  std::erase_if(peers_, [&](const Peer& peer) {
    return peer.stage == Stage::kInView && !view.Has(peer.member);
  });
  for (Peer& peer : peers_) {
    if (view.Has(peer.member)) peer.stage = Stage::kInView;
  }
}

void Primary::Advance() {
  // A joiner whose admission may land is kept, whatever has become of it.
  std::erase_if(peers_, [this](const Peer& peer) {
    const bool may_be_in_view =
        peer.stage == Stage::kInView || (context_.proposed && context_.proposed->Has(peer.member));
    if (may_be_in_view || !peer.HasFailed(context_)) return false;
    if (peer.resigned || context_.log.bytes() >= context_.options.window_bytes) {
      invited_[{peer.member.server, peer.member.incarnation}].not_before =
          context_.now + context_.options.lag;
    }
    return true;
  });
  for (Peer& peer : peers_) {
    if (peer.stage == Stage::kCopying && !peer.start) Copy(peer);
  }
  if (NextView() && context_.StoreCallIsDue()) context_.actions.emplace_back(ReadView{});

  Log& log = context_.log;
  const Index committed = log.committed;
  Commit();
  Release();
  Index applied_by_all = log.applied;
  for (Peer& peer : peers_) {
    // Else a follower hears of a commit with the next entry or heartbeat, which saves two messages.
    const bool must_hear =
        log.committed > committed && log.bytes() > context_.options.window_bytes / 2;
    const bool has_news = peer.sent < log.last() || peer.pieces_sent < peer.pieces.size();
    if (!peer.start && (has_news || must_hear)) peer.Send(context_);
    applied_by_all = std::min(applied_by_all, peer.applied);
  }
  log.DropThrough(applied_by_all);
}

void Primary::Copy(Peer& joiner) {
  while (!joiner.all_captured && joiner.open_markers.size() < kOpenMarkers) {
    const Marker marker{joiner.member, joiner.markers++};
    joiner.open_markers.push_back(
        context_.log.Append({context_.view.reign, nullptr, marker}, context_.now));
  }
  if (!joiner.open_markers.empty()) return;
  joiner.stage = Stage::kAwaited;
  joiner.awaited_since = context_.now;
  joiner.Send(context_);
}

// Its promise must outlast every lease that was given out before leases needed it.
bool Primary::MayAdmit(const Peer& joiner) const {
  return joiner.stage == Stage::kAwaited && joiner.held >= context_.log.committed &&
         joiner.echo >= joiner.awaited_since &&
         std::ranges::count(context_.view.members, joiner.member.server, &Member::server) == 0;
}

// Only now, or a primary that hears nothing at all would remove backups that are well.
void Primary::OnStoreAnswer() {
  if (std::optional<View> next = NextView()) context_.ProposeView(*std::move(next));
}

std::optional<View> Primary::NextView() const {
  if (context_.proposed) return std::nullopt;
  const auto leaves = [this](const Peer& peer) {
    return peer.stage == Stage::kInView && peer.HasFailed(context_);
  };
  const auto changing = std::ranges::find_if(
      peers_, [&](const Peer& peer) { return leaves(peer) || MayAdmit(peer); });
  if (changing == peers_.end()) return std::nullopt;
  View next = context_.view;
  if (std::erase(next.members, changing->member) == 0) next.members.push_back(changing->member);
  return next;
}

void Primary::Commit() {
  Index held_by_all = context_.log.last();
  for (const Peer& peer : peers_) {
    if (peer.IsNeeded()) held_by_all = std::min(held_by_all, peer.held);
  }
  context_.log.committed = std::max(context_.log.committed, held_by_all);
}

void Primary::Release() {
  Log& log = context_.log;
  for (; log.released < log.committed; ++log.released) {
    const Index index = log.released + 1;
    const Record& record = log[index].record;
    if (record.marker && record.reign == context_.view.reign &&
        Find(record.marker->joiner) != nullptr) {
      context_.actions.emplace_back(Capture{index, *record.marker});
    } else {
      context_.actions.emplace_back(Apply{
          index, record.payload, std::ssize(context_.view.members) >= context_.options.min_copies});
    }
  }
}

}  // namespace rowfleet::replication
