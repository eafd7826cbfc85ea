#include "server/rpc/ordered_reply_queue.h"

namespace rowfleet {

OrderedReplyQueue::~OrderedReplyQueue() {
  if (!thread_.joinable()) return;
  {
    MutexLock lock(mutex_);
    stopping_ = true;
    added_.NotifyOne();
  }
  thread_.join();
}

void OrderedReplyQueue::Add(Reply reply) {
  constexpr size_t kMostWaiting = 1024;
  if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
  MutexLock lock(mutex_);
  while (replies_.size() >= kMostWaiting) sent_.Wait(mutex_);
  if (status_.ok()) replies_.push_back(std::move(reply));
  added_.NotifyOne();
}

absl::Status OrderedReplyQueue::Drain() {
  MutexLock lock(mutex_);
  while (!replies_.empty()) sent_.Wait(mutex_);
  return status_;
}

void OrderedReplyQueue::Run() {
  while (true) {
    Reply reply;
    {
      MutexLock lock(mutex_);
      while (replies_.empty() && !stopping_) added_.Wait(mutex_);
      if (replies_.empty()) return;
      reply = std::move(replies_.front());
    }
    const absl::Status status = reply();
    MutexLock lock(mutex_);
    replies_.pop_front();
    if (!status.ok()) replies_.clear();
    status_ = status;
    sent_.NotifyOne();
  }
}

}  // namespace rowfleet
