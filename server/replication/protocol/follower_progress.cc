#include "server/replication/protocol/follower_progress.h"

namespace rowfleet::replication {

namespace {

constexpr size_t kLargePieceBytes = 32 << 20;

}  // namespace

FollowerProgress::FollowerProgress(const Context& context, const ReplicaId& who, Stage first_stage,
                                   Start first)
    : member(who),
      stage(first_stage),
      start(std::move(first)),
      sent(start->first - 1),
      held(sent),
      applied(sent),
      heard(context.now),
      progressed(context.now),
      applying(context.now) {}

AppendEntries FollowerProgress::NextAppend(const Context& context) {
  const Log& log = context.log;
  AppendEntries append{context.view, context.now, log.committed, start, sent + 1};
  // The follower owed no ack until now, so the wait for one starts here.
  if (held == sent && pieces_sent == 0) progressed = context.now;
  // Until the follower has answered the Start, the primary does not know what it holds.
  if (!start) {
    for (; sent < log.last(); ++sent) append.records.push_back(log[sent + 1].record);
    for (; pieces_sent < pieces.size(); ++pieces_sent) append.pieces.push_back(pieces[pieces_sent]);
  }
  last_sent = context.now;
  return append;
}

void FollowerProgress::Tick(Context& context) {
  // Send nothing to a silent follower. The fault may be this primary's, and its heartbeats would
  // keep the backups from replacing it.
  if (context.HasWatchedFor(context.options.silence, heard)) return;
  const bool owes = held < sent || pieces_sent > 0;
  if (owes && context.HasWatchedFor(context.options.resend, progressed)) {
    sent = held;
    pieces_sent = 0;
    AppendEntries append = NextAppend(context);
    append.repeats = true;
    context.Send(member, std::move(append));
  } else if (context.now - last_sent >= context.options.heartbeat / 2) {
    Send(context);
  }
}

void FollowerProgress::OnAck(const Context& context, const Ack& ack) {
  start.reset();
  disconnected = false;
  resigned |= ack.resigns;
  heard = context.now;
  echo = std::max(echo, ack.echo);
  if (ack.held > held) progressed = context.now;
  held = std::max(held, ack.held);
  sent = std::max(sent, held);
  if (ack.applied > applied || ack.applied >= context.log.applied) applying = context.now;
  applied = std::max(applied, ack.applied);
  std::erase_if(open_markers, [this](Index marker) { return marker <= applied; });
  const size_t installed =
      std::erase_if(pieces, [this](const Piece& piece) { return piece.marker <= applied; });
  pieces_sent -= std::min(pieces_sent, installed);
  if (installed > 0) progressed = context.now;
}

bool FollowerProgress::HasFailed(const Context& context) const {
  const Options& options = context.options;
  const Log& log = context.log;
  if (resigned || dismissed) return true;
  if (context.HasWatchedFor(disconnected ? options.lease : options.silence, heard)) return true;
  // A joiner is given little time if writes are waiting for the room that it takes.
  const bool in_the_way = !IsNeeded() && log.bytes() >= options.window_bytes;
  size_t piece_bytes = 0;  // The first piece may be large.
  for (const Piece& piece : pieces) piece_bytes += piece.payload->bytes();
  const Duration grace = 2 * options.lease * (1 + piece_bytes / kLargePieceBytes);
  if (in_the_way && context.HasWatchedFor(grace, applying)) return true;
  // Lag is measured against the primary's own pace, so that what slows all copies counts against
  // none of them.
  return (held < log.last() && context.HasWatchedFor(options.lag, log[held + 1].appended)) ||
         (applied < log.applied && context.HasWatchedFor(options.lag, log[applied + 1].applied));
}

}  // namespace rowfleet::replication
