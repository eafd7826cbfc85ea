#pragma once

#include <exception>
#include <string_view>

#include "base/float_mode.h"
#include "base/status.h"

namespace rowfleet {

// Turns whatever `code` throws into FAILED_PRECONDITION, which no caller mistakes for an outage.
// Whatever it does to the floating-point mode is undone.
template <typename Code>
absl::Status CallUserCode(std::string_view what, Code code) {
  const DefaultFloatMode float_mode;
  try {
    code();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return FailedPrecondition(what, " threw ", Quote(error.what()));
  } catch (...) {
    return FailedPrecondition(what, " threw something that is no std::exception");
  }
}

}  // namespace rowfleet
