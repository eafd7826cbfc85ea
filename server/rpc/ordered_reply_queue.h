#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "base/mutex.h"

namespace rowfleet {

// Answers a stream's writes, in order, on a thread of its own, so that the stream's thread can read
// the next while the backups take the last. Only the stream's thread calls it.
class OrderedReplyQueue {
 public:
  // It waits for the entry, and replies. An error is the end of the stream, and no later one is
  // run.
  using Reply = std::function<absl::Status()>;

  ~OrderedReplyQueue();

  // It waits while there are very many.
  void Add(Reply reply);

  // Waits until all have been run, or one has failed.
  absl::Status Drain();

 private:
  void Run();

  Mutex mutex_;
  CondVar added_;
  CondVar sent_;
  std::deque<Reply> replies_ ABSL_GUARDED_BY(mutex_);  // The first may be running.
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;  // From the first reply on.
};

}  // namespace rowfleet
