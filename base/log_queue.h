// Writes lines to a descriptor that may stall, such as a pipe that nobody reads, without stalling
// whoever logs them.
//
// Threads: any thread may call any method. One thread of its own does the writing. If that cannot
// be started, and in a forked child, each caller writes as much as the descriptor takes at once.
//
// Invariants: lines come out whole and in order. Where lines were dropped, a notice says how many.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <thread>

#include "base/mutex.h"

namespace rowfleet {

class LogQueue {
 public:
  struct Options {
    int fd;
    size_t max_bytes;  // Of the lines that wait. One line may be longer.
    std::function<std::string(uint64_t dropped)> notice;
    bool has_thread = true;
  };

  explicit LogQueue(Options options) : options_(std::move(options)) {}

  // Waits for the write in progress.
  ~LogQueue();

  // If the descriptor keeps up, the line is written when this returns, so it outlasts a crash. The
  // wait for that is short, and there is none while earlier lines are unwritten.
  void Add(std::string line);

  // Waits for the lines to be written, until none has been for a second.
  void Flush();

  // Like Flush(), for a signal handler. It takes no lock, and needs the thread.
  void AwaitWritten() const;

 private:
  void StartWriter() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WriteForever();
  void WriteWhatFits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enqueue(std::string line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteWritten(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  Mutex mutex_;
  CondVar changed_;
  std::deque<std::string> lines_ ABSL_GUARDED_BY(mutex_);  // The first is being written.
  uint64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // These two change only under the lock.
  std::atomic<uint64_t> added_bytes_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::thread writer_;  // Started under the lock, by the first line.
};

// The queue of standard error, which log.h uses. It is flushed when the process exits.
LogQueue& StandardErrorQueue();

}  // namespace rowfleet
