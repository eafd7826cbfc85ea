// Lines on standard error. ROWFLEET_LOG sets the lowest level shown: info, warning, error or off.
// A log that nobody reads holds up no caller: see log_queue.h.
#pragma once

#include <string_view>

#include "base/text.h"

namespace rowfleet {

enum class LogLevel { kInfo, kWarning };

void WriteLog(LogLevel level, std::string_view line);

template <typename... Parts>
void LogInfo(const Parts&... parts) {
  WriteLog(LogLevel::kInfo, Cat(parts...));
}

template <typename... Parts>
void LogWarning(const Parts&... parts) {
  WriteLog(LogLevel::kWarning, Cat(parts...));
}

}  // namespace rowfleet
