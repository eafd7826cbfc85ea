#include "server/replication/protocol/follower.h"

namespace rowfleet::replication {

void Follower::OnNewPrimary() {
  has_started_ = disconnected_ = false;
  heard_ = context_.now;
  echo_ = lease_end_ = {};
}

bool Follower::OnRemoved() {
  was_removed_ = true;
  return has_started_ && !context_.faulty && !context_.leaving;
}

void Follower::OnLeaving() {
  if (has_started_ && !context_.proposed) SendAck();
}

void Follower::OnAppendEntries(const AppendEntries& append) {
  // This copy's own takeover may yet reach the store, so it must promise nothing.
  if (context_.proposed) return;
  if (!has_started_ && append.start) Begin(*append.start);
  if (!has_started_) return;
  heard_ = context_.now;
  disconnected_ = false;
  // The extra fifth is for clocks that run apart.
  promised_until_ = std::max(promised_until_, context_.now + append.lease * 6 / 5 + Duration(1));
  lease_end_ = std::max(lease_end_, append.sent + append.lease);
  echo_ = std::max(echo_, append.sent);

  Log& log = context_.log;
  for (size_t i = 0; i < append.records.size(); ++i) {
    if (append.first + i == log.last() + 1) log.Append(append.records[i], context_.now);
  }
  for (const Piece& piece : append.pieces) {
    if (piece.marker > log.released) pieces_.emplace(piece.marker, piece.payload);
  }
  log.committed = std::max(log.committed, std::min(append.committed, log.last()));
  SendAck();
  Release();
}

void Follower::Begin(const Start& start) {
  has_started_ = true;
  Log& log = context_.log;
  if (!context_.view.Has(context_.self)) {
    log = Log(start.first);
    return;
  }
  Index kept = std::max(start.first - 1, log.committed);
  while (kept < log.last() && kept + 1 - start.first < start.terms.size() &&
         log[kept + 1].record.term == start.terms[kept + 1 - start.first]) {
    ++kept;
  }
  log.DropAfter(kept);
}

void Follower::Release() {
  Log& log = context_.log;
  for (; log.released < log.committed; ++log.released) {
    const Index index = log.released + 1;
    const Record& record = log[index].record;
    if (!record.marker || record.marker->joiner != context_.self) {
      context_.actions.emplace_back(Apply{index, record.payload, false});
    } else if (const auto piece = pieces_.extract(index)) {
      context_.actions.emplace_back(Install{index, piece.mapped()});
    } else {
      return;
    }
  }
}

void Follower::OnApplied() {
  Log& log = context_.log;
  const size_t before = log.bytes();
  log.DropThrough(log.applied);
  unreported_bytes_ += before - log.bytes();
  // The next ack usually suffices: the primary needs the applied index only to free its window, or
  // to go on copying to a joiner.
  const bool urgent = IsHalfCopied() || unreported_bytes_ > context_.options.window_bytes / 8;
  if (urgent && has_started_ && !context_.proposed) SendAck();
}

void Follower::SendAck() {
  unreported_bytes_ = 0;
  const Log& log = context_.log;
  context_.Send(context_.view.primary, Ack{.term = context_.view.term,
                                           .echo = echo_,
                                           .lease_end = lease_end_,
                                           .held = log.last(),
                                           .applied = log.applied,
                                           .resigns = context_.faulty || context_.leaving,
                                           .idle = log.applied == log.released});
}

}  // namespace rowfleet::replication
