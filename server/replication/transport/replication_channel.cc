#include "server/replication/transport/replication_channel.h"

#include <limits>

namespace rowfleet {

namespace {

// A follower acknowledges only whole messages. Small ones show its progress on a slow link, and let
// it apply one while the next arrives.
std::vector<replication::AppendEntries> SplitAppend(replication::AppendEntries whole) {
  constexpr size_t kMessageBytes = 1 << 20;
  std::vector<replication::Record> records = std::exchange(whole.records, {});
  std::vector<replication::Piece> pieces = std::exchange(whole.pieces, {});
  std::vector<replication::AppendEntries> parts;
  size_t bytes = kMessageBytes;
  const auto part_for = [&](size_t more) -> replication::AppendEntries& {
    if (bytes >= kMessageBytes) {
      parts.push_back(whole);
      bytes = 0;
    }
    bytes += more;
    return parts.back();
  };
  for (replication::Record& record : records) {
    const size_t more = record.bytes();
    part_for(more).records.push_back(std::move(record));
    ++whole.first;
  }
  for (replication::Piece& piece : pieces) {
    const size_t more = piece.payload->bytes();
    part_for(more).pieces.push_back(std::move(piece));
  }
  return parts;
}

}  // namespace

void ReplicationChannel::Send(replication::Message message) {
  constexpr size_t kMostQuick = 16;  // Each heartbeat or ack supersedes those before it.
  auto* append = std::get_if<replication::AppendEntries>(&message.body);
  if (append == nullptr || (append->records.empty() && append->pieces.empty())) {
    quick_.Enqueue(std::move(message), kMostQuick);
  } else if (!append->repeats || !bulk_.IsBusy()) {
    for (replication::AppendEntries& part : SplitAppend(std::move(*append))) {
      // The primary's window already bounds this queue.
      bulk_.Enqueue({message.from, message.to, std::move(part)},
                    std::numeric_limits<size_t>::max());
    }
  }
}

void ReplicationChannel::Connection::Enqueue(replication::Message message, size_t most) {
  worker_.Edit([&](std::deque<replication::Message>& waiting) {
    // What was meant for an earlier member is of no use to a later one.
    if (!waiting.empty() && waiting.back().to != message.to) waiting.clear();
    if (waiting.size() == most) waiting.pop_front();
    waiting.push_back(std::move(message));
  });
}

void ReplicationChannel::Connection::Deliver(const replication::Message& message) {
  constexpr Duration kPauseAfterFailure(20);
  // A new member gets a new connection, as the old one may have died or stalled with the last.
  if (std::exchange(addressee_, message.to) != message.to) {
    call_.reset();
    channel_.DialAfresh();
  }
  bool is_written = false;
  LogExceptions("sending to a copy", [&] { is_written = Write(message); });
  if (is_written) return;
  call_.reset();  // It may be in the middle of a message.
  worker_.Clear();
  stopping_.WaitUntil(After(kPauseAfterFailure));
}

bool ReplicationChannel::Connection::Write(const replication::Message& message) {
  if (!call_) call_.emplace(channel_, kLinkPath);
  bool open = AwaitWritable();
  for (OutFrame& frame : EncodeMessage(generation_key_, message)) {
    if (!open) break;
    call_->Write(std::move(frame));
    open = AwaitWritable();
  }
  return open;
}

// Keepalive ends the wait for a server that has vanished.
bool ReplicationChannel::Connection::AwaitWritable() {
  while (!call_->writable()) {
    if (call_->TakeReply() || call_->outcome() || stopping_.IsSet()) return false;
    poller_.Poll(After(Duration(100)));
  }
  return true;
}

}  // namespace rowfleet
