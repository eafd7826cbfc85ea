#include "server/replication/transport/replication_channel.h"

#include <limits>

namespace rowfleet {

void ReplicationChannel::Send(replication::Message message) {
  constexpr size_t kMostQuick = 16;  // Each heartbeat or ack supersedes those before it.
  const auto* append = std::get_if<replication::AppendEntries>(&message.body);
  if (append == nullptr || (append->records.empty() && append->pieces.empty())) {
    quick_.Enqueue(std::move(message), kMostQuick);
  } else if (!append->repeats || !bulk_.IsBusy()) {
    // The primary's window already bounds this queue.
    bulk_.Enqueue(std::move(message), std::numeric_limits<size_t>::max());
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
  if (Write(message)) return;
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
  if (!open) call_.reset();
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
