#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

namespace rowfleet {
namespace {

// The logger stays out of spdlog's registry, which belongs to the program that links this library.
spdlog::logger* MakeLogger() {
  auto* logger = new spdlog::logger("rowfleet", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("%Y-%m-%d %H:%M:%S.%e rowfleet[%P] %l: %v");
  const std::string name = GetEnv("ROWFLEET_LOG").value_or("info");
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  // spdlog reads every unknown name as "off".
  if (level != spdlog::level::off || name == "off") logger->set_level(level);
  return logger;
}

}  // namespace

void WriteLog(LogLevel level, std::string_view line) {
  static spdlog::logger* logger = MakeLogger();
  logger->log(level == LogLevel::kInfo ? spdlog::level::info : spdlog::level::warn,
              spdlog::string_view_t(line.data(), line.size()));
}

}  // namespace rowfleet
