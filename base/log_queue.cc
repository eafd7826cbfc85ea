#include "base/log_queue.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <string_view>
#include <utility>

namespace rowfleet {
namespace {

constexpr Duration kWaitForOwnLine(20);
constexpr Duration kLongestLogStall = std::chrono::seconds(1);

bool CanWrite(int fd, int wait_ms) {
  pollfd wait{fd, POLLOUT, 0};
  return poll(&wait, 1, wait_ms) > 0;
}

// Returns how much of `text` is done with. What the descriptor refuses for good is lost.
size_t WriteSome(int fd, std::string_view text) {
  const ssize_t written = write(fd, text.data(), text.size());
  if (written > 0) return written;
  return written < 0 && (errno == EINTR || errno == EAGAIN) ? 0 : text.size();
}

}  // namespace

LogQueue::~LogQueue() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.NotifyAll();
  if (writer_.joinable()) writer_.join();
}

void LogQueue::Add(std::string line) {
  MutexLock lock(mutex_);
  if (!writer_.joinable()) StartWriter();
  if (!writer_.joinable()) WriteWhatFits();
  const bool keeps_up = lines_.empty();
  if (!keeps_up &&
      (dropped_ > 0 || added_bytes_ - written_bytes_ + line.size() > options_.max_bytes)) {
    ++dropped_;
    return;
  }
  Enqueue(std::move(line));
  if (!writer_.joinable()) return WriteWhatFits();
  changed_.NotifyAll();
  const uint64_t end = added_bytes_;
  const Time deadline = After(kWaitForOwnLine);
  while (keeps_up && written_bytes_ < end && changed_.WaitUntil(mutex_, deadline)) {
  }
}

void LogQueue::Flush() {
  MutexLock lock(mutex_);
  while (!lines_.empty()) {
    const uint64_t before = written_bytes_;
    if (writer_.joinable()) {
      const Time deadline = After(kLongestLogStall);
      while (written_bytes_ == before && changed_.WaitUntil(mutex_, deadline)) {
      }
    } else if (CanWrite(options_.fd, static_cast<int>(kLongestLogStall.count()))) {
      WriteWhatFits();
    }
    if (written_bytes_ == before) return;
  }
}

void LogQueue::AwaitWritten() const {
  const uint64_t end = added_bytes_;
  uint64_t written = written_bytes_;
  for (Time deadline = After(kLongestLogStall); written < end && Clock::now() < deadline;) {
    poll(nullptr, 0, 1);
    const uint64_t before = std::exchange(written, written_bytes_);
    if (written != before) deadline = After(kLongestLogStall);
  }
}

void LogQueue::StartWriter() {
  if (!options_.has_thread) return;
  // The thread must take no signal that the program waits for, and no SIGPIPE.
  sigset_t all;
  sigset_t own;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &own);
  try {
    writer_ = std::thread([this] { WriteForever(); });
  } catch (const std::exception&) {
    // The next line tries again.
  }
  pthread_sigmask(SIG_SETMASK, &own, nullptr);
}

void LogQueue::WriteForever() {
  MutexLock lock(mutex_);
  while (!stopping_) {
    if (lines_.empty()) {
      changed_.Wait(mutex_);
      continue;
    }
    const std::string_view line = lines_.front();  // Adding to a deque moves no element.
    mutex_.Unlock();
    const size_t bytes = WriteSome(options_.fd, line);
    if (bytes == 0) CanWrite(options_.fd, 100);
    mutex_.Lock();
    NoteWritten(bytes);
    changed_.NotifyAll();
  }
}

void LogQueue::WriteWhatFits() {
  while (!lines_.empty() && CanWrite(options_.fd, 0)) {
    const size_t bytes =
        WriteSome(options_.fd, std::string_view(lines_.front()).substr(0, PIPE_BUF));
    NoteWritten(bytes);
    if (bytes == 0) return;
  }
}

void LogQueue::Enqueue(std::string line) {
  lines_.push_back(std::move(line));
  added_bytes_ += lines_.back().size();
}

void LogQueue::NoteWritten(size_t bytes) {
  if (lines_.front().erase(0, bytes).empty()) lines_.pop_front();
  written_bytes_ += bytes;
  if (dropped_ == 0 || added_bytes_ - written_bytes_ > options_.max_bytes / 2) return;
  try {
    Enqueue(options_.notice(dropped_));
    dropped_ = 0;
  } catch (const std::bad_alloc&) {
    // The count stays, for the next line that is written.
  }
}

}  // namespace rowfleet
