#include "server/replication/protocol/follower_progress.h"

namespace rowfleet::replication {

namespace {

// A lease must outlast the wait for the next ack, or reads would stall on a slow link.
Duration LeaseFor(Clock::duration round_trip, const Options& options) {
  return std::max(options.lease,
                  std::min(std::chrono::ceil<Duration>(3 * round_trip), options.silence / 2));
}

// A follower outside the view is sent a window at a time, which bounds its memory.
bool MayBeSentMore(const FollowerProgress& progress, const Context& context) {
  const Log& log = context.log;
  if (progress.start || progress.sent == log.last()) return false;
  if (progress.IsNeeded()) return true;
  return progress.stage != FollowerProgress::Stage::kAbsent &&
         log.BytesAfter(progress.applied) - log.BytesAfter(progress.sent) <
             context.options.window_bytes;
}

}  // namespace

FollowerProgress::FollowerProgress(const Context& context, const ReplicaId& who, Stage first_stage,
                                   Start first)
    : member(who),
      stage(first_stage),
      stage_since(context.now),
      start(std::move(first)),
      sent(start->first - 1),
      held(sent),
      applied(sent),
      heard(context.now),
      progressed(context.now),
      applying(context.now),
      advanced(context.now),
      all_captured(first_stage == Stage::kInView) {}

void FollowerProgress::Enter(Stage next, const Context& context) {
  if (std::exchange(stage, next) == next) return;
  stage_since = context.now;
  if (next == Stage::kCatchingUp) heard = applying = advanced = context.now;
}

bool FollowerProgress::HasNews(const Context& context) const {
  return MayBeSentMore(*this, context) || pieces_sent < pieces.size();
}

AppendEntries FollowerProgress::NextAppend(const Context& context) {
  const Log& log = context.log;
  AppendEntries append{context.view,  context.now,
                       log.committed, LeaseFor(round_trip, context.options),
                       start,         sent + 1};
  // The follower owed no ack until now, so the wait for one starts here.
  if (held == sent && pieces_sent == 0) progressed = context.now;
  for (; MayBeSentMore(*this, context); ++sent) append.records.push_back(log[sent + 1].record);
  for (; pieces_sent < pieces.size(); ++pieces_sent) append.pieces.push_back(pieces[pieces_sent]);
  if (append.records.empty() && append.pieces.empty()) last_heartbeat = context.now;
  return append;
}

void FollowerProgress::Tick(Context& context) {
  // Send nothing to a silent follower. The fault may be this primary's, and its heartbeats would
  // keep the backups from replacing it.
  if (context.HasWatchedFor(context.options.silence, heard)) return;
  const bool owes = stage != Stage::kAbsent && (held < sent || pieces_sent > 0);
  if (owes && context.HasWatchedFor(context.options.resend, progressed)) {
    sent = held;
    pieces_sent = 0;
    AppendEntries append = NextAppend(context);
    append.repeats = true;
    context.Send(member, std::move(append));
  }
  // Entries on their way do not count as a heartbeat, as they may be queued behind many more.
  if (context.now - std::max(echo, last_heartbeat) >= context.options.heartbeat / 4) Send(context);
}

void FollowerProgress::OnAck(const Context& context, const Ack& ack) {
  const Log& log = context.log;
  start.reset();
  disconnected = false;
  resigned |= ack.resigns;
  heard = context.now;
  if (ack.echo > echo) round_trip = std::max(context.now - ack.echo, round_trip * 7 / 8);
  echo = std::max(echo, ack.echo);
  lease_end = std::max(lease_end, ack.lease_end);

  const bool applies = ack.applied > applied || ack.applied >= log.applied;
  if (ack.held > held) progressed = context.now;
  if (ack.held > held || applies) advanced = context.now;
  // One that waits for its link is slow and not stalled, unless nothing reaches it at all.
  if (applies || (ack.idle && !context.HasWatchedFor(context.options.lag, advanced)))
    applying = context.now;
  held = std::max(held, ack.held);
  sent = std::max(sent, held);

  const size_t was_behind = log.BytesAfter(applied);
  applied = std::max(applied, ack.applied);
  const size_t behind = log.BytesAfter(applied);
  backlog = std::min(backlog - std::min(backlog, (was_behind - behind + 1) / 2), behind);

  std::erase_if(open_markers, [this](Index marker) { return marker <= applied; });
  const size_t installed =
      std::erase_if(pieces, [this](const Piece& piece) { return piece.marker <= applied; });
  pieces_sent -= std::min(pieces_sent, installed);
  if (installed > 0) progressed = context.now;
}

void FollowerProgress::ExcuseIfStalled(const Context& context) {
  if (stage == Stage::kAbsent ||
      (stage == Stage::kCatchingUp && context.HasWatchedFor(context.options.stall(), applying))) {
    backlog = context.log.BytesAfter(applied);
  }
}

bool FollowerProgress::FillsWindow(const Context& context) const {
  // A joiner's window is about the size of its pieces in flight, so the two share its link evenly.
  const size_t window = context.options.window_bytes / (IsNeeded() ? 1 : 4);
  return context.log.BytesAfter(applied) >= window + backlog;
}

bool FollowerProgress::IsSilent(const Context& context) const {
  return context.HasWatchedFor(context.options.silence, heard);
}

bool FollowerProgress::HasFailed(const Context& context) const {
  const Options& options = context.options;
  const Log& log = context.log;
  if (resigned || dismissed || backlog > options.window_bytes + options.tail_bytes) return true;
  if (disconnected && context.HasWatchedFor(options.lease, heard)) return true;
  if (stage == Stage::kAbsent) return context.HasWatchedFor(options.absence, stage_since);
  if (IsSilent(context)) return true;
  // Lag is measured against the primary's own pace, so that what slows all copies counts against
  // none of them.
  const auto is_late = [&](Time since) {
    return context.HasWatchedFor(options.lag, std::max(since, stage_since));
  };
  return IsNeeded() && ((held < log.last() && is_late(log[held + 1].appended)) ||
                        (applied < log.applied && is_late(log[applied + 1].applied)));
}

}  // namespace rowfleet::replication
