#include "server/replication/transport/replication_channel.h"

#include <limits>

namespace rowfleet {

namespace {

constexpr size_t kMessageBytes = 1 << 20;

// A follower acknowledges only whole messages. Small ones show its progress on a slow link, and let
// it apply one while the next arrives.
std::vector<replication::AppendEntries> SplitAppend(replication::AppendEntries whole) {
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

size_t PayloadBytes(const replication::Message& message) {
  size_t bytes = 0;
  if (const auto* append = std::get_if<replication::AppendEntries>(&message.body)) {
    for (const replication::Record& record : append->records) bytes += record.bytes();
    for (const replication::Piece& piece : append->pieces) bytes += piece.payload->bytes();
  }
  return bytes;
}

// Makes `earlier` say what both messages do, if `later` only has the entries that follow its own.
bool Merge(replication::Message& earlier, replication::Message& later) {
  auto* first = std::get_if<replication::AppendEntries>(&earlier.body);
  auto* second = std::get_if<replication::AppendEntries>(&later.body);
  const auto is_plain = [](const replication::AppendEntries* append) {
    return append != nullptr && !append->start && append->pieces.empty() &&
           !append->records.empty();
  };
  if (!is_plain(first) || !is_plain(second) || first->view.epoch != second->view.epoch ||
      first->first + first->records.size() != second->first) {
    return false;
  }
  std::ranges::move(second->records, std::back_inserter(first->records));
  first->sent = second->sent;
  first->committed = second->committed;
  first->lease = second->lease;
  return true;
}

}  // namespace

void ReplicationChannel::Queue(replication::Message message) {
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
  const size_t bytes = PayloadBytes(message);
  worker_.EditQuietly([&](std::deque<Outgoing>& waiting) {
    // What was meant for an earlier member is of no use to a later one.
    if (!waiting.empty() && waiting.back().message.to != message.to) waiting.clear();
    if (waiting.size() >= most) waiting.pop_front();
    // Entries that have queued up share a message, and so an ack.
    if (!waiting.empty() && !waiting.back().is_written &&
        waiting.back().bytes + bytes <= kMessageBytes && Merge(waiting.back().message, message)) {
      waiting.back().bytes += bytes;
    } else {
      waiting.push_back({std::move(message), bytes});
    }
  });
}

void ReplicationChannel::Connection::Flush(Sender sender) {
  if (sender == Sender::kOwnThread) return worker_.Wake();
  worker_.HandleHere([this](Outgoing& outgoing) { return TryToDeliver(outgoing); });
}

bool ReplicationChannel::Connection::TryToDeliver(Outgoing& outgoing) {
  constexpr size_t kMostBytes = 64 << 10;
  if (outgoing.is_written || outgoing.bytes > kMostBytes || addressee_ != outgoing.message.to ||
      !call_ || !call_->writable()) {
    return false;
  }
  call_->Write(std::move(EncodeMessage(generation_key_, outgoing.message).at(0)));
  outgoing.is_written = true;
  poller_.Poll({});
  return call_->writable();
}

void ReplicationChannel::Connection::Deliver(const Outgoing& outgoing) {
  const replication::Message& message = outgoing.message;
  constexpr Duration kPauseAfterFailure(20);
  // A new member gets a new connection, as the old one may have died or stalled with the last.
  if (std::exchange(addressee_, message.to) != message.to) {
    call_.reset();
    channel_.DialAfresh();
  }
  bool is_written = false;
  LogExceptions("sending to a copy",
                [&] { is_written = outgoing.is_written ? AwaitWritable() : Write(message); });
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
