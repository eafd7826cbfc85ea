#include "server/replication/transport/replication_channel.h"

#include <limits>

namespace rowfleet {

void ReplicationChannel::Send(replication::Message message) {
  constexpr size_t kMostQuick = 16;  // Each says all that those before it did.
  const auto* append = std::get_if<replication::AppendEntries>(&message.body);
  if (append == nullptr || (append->records.empty() && append->pieces.empty())) {
    quick_.Enqueue(std::move(message), kMostQuick);
  } else if (!append->repeats || !bulk_.IsBusy()) {
    // The primary's window bounds these.
    bulk_.Enqueue(std::move(message), std::numeric_limits<size_t>::max());
  }
}

ReplicationChannel::Connection::~Connection() {
  {
    MutexLock lock(mutex_);
    stopping_.Set();
    work_.NotifyOne();
  }
  thread_.join();
}

void ReplicationChannel::Connection::Enqueue(replication::Message message, size_t most) {
  {
    MutexLock lock(mutex_);
    // What was meant for an earlier member is of no use to a later one.
    if (!queue_.empty() && queue_.back().to != message.to) queue_.clear();
    if (queue_.size() == most) queue_.pop_front();
    queue_.push_back(std::move(message));
  }
  work_.NotifyOne();
}

bool ReplicationChannel::Connection::IsBusy() const {
  MutexLock lock(mutex_);
  return writing_ || !queue_.empty();
}

void ReplicationChannel::Connection::Run() {
  constexpr Duration kPauseAfterFailure(20);
  while (true) {
    std::optional<replication::Message> message;
    {
      MutexLock lock(mutex_);
      writing_ = false;
      while (queue_.empty() && !stopping_.IsSet()) work_.Wait(mutex_);
      if (stopping_.IsSet()) return;
      message = std::move(queue_.front());
      queue_.pop_front();
      writing_ = true;
    }
    // Or the message would be lost in a connection that died, or stalled, with the last member.
    if (std::exchange(addressee_, message->to) != message->to) {
      call_.reset();
      channel_.DialAfresh();
    }
    if (Write(*message)) continue;
    {
      MutexLock lock(mutex_);
      queue_.clear();
    }
    stopping_.WaitUntil(After(kPauseAfterFailure));
  }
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
