#include "base/log.h"

#include <spdlog/pattern_formatter.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/log_queue.h"

namespace rowfleet {
namespace {

spdlog::level::level_enum LowestLevelShown() {
  const std::string name = GetEnv("ROWFLEET_LOG").value_or("info");
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  // spdlog reads every unknown name as "off".
  return level != spdlog::level::off || name == "off" ? level : spdlog::level::info;
}

// Each line has a formatter of its own, so there is no lock for a forked child to inherit.
std::string FormatLogLine(spdlog::level::level_enum level, std::string_view line) {
  spdlog::memory_buf_t text;
  spdlog::pattern_formatter("%Y-%m-%d %H:%M:%S.%e rowfleet[%P] %l: %v")
      .format({"rowfleet", level, spdlog::string_view_t(line.data(), line.size())}, text);
  return {text.data(), text.size()};
}

std::string FormatDropNotice(uint64_t dropped) {
  return FormatLogLine(spdlog::level::warn,
                       Cat(dropped, " lines of this log were dropped, as it was not read in time"));
}

// A forked child has neither its parent's thread nor its lines, so it makes a queue of its own.
// None is ever destroyed, as other threads may log while the process exits.
struct ProcessQueue {
  LogQueue queue;
  const pid_t owner;
  const ProcessQueue* const parents;  // It is kept so that it is not taken for a leak.
};

}  // namespace

LogQueue& StandardErrorQueue() {
  constexpr size_t kMaxBytes = 1 << 20;
  static std::atomic<ProcessQueue*> current = nullptr;
  ProcessQueue* known = current;
  if (known != nullptr && known->owner == getpid()) return known->queue;
  std::unique_ptr<ProcessQueue> made(new ProcessQueue{
      LogQueue({STDERR_FILENO, kMaxBytes, FormatDropNotice, /*has_thread=*/known == nullptr}),
      getpid(), known});
  if (!current.compare_exchange_strong(known, made.get())) return known->queue;
  if (known == nullptr) std::atexit([] { StandardErrorQueue().Flush(); });
  return made.release()->queue;
}

void WriteLog(LogLevel level, std::string_view line) {
  static const spdlog::level::level_enum lowest = LowestLevelShown();
  const auto own = level == LogLevel::kInfo ? spdlog::level::info : spdlog::level::warn;
  if (own >= lowest) StandardErrorQueue().Add(FormatLogLine(own, line));
}

}  // namespace rowfleet
