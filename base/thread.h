// Starting threads, and keeping an exception on one from ending the process. Our own code throws
// none, but the standard library does when memory or threads run out.
#pragma once

#include <functional>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace rowfleet {

// Returns what `work` does, or else its exception as an error: RESOURCE_EXHAUSTED for a want of
// memory or threads, and INTERNAL for anything else.
absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> work);

// Calls `work`, and returns false if it threw. The log then says that `what` has failed, at most
// once a second for the whole process.
bool LogExceptions(const char* what, absl::FunctionRef<void()> work);

// Runs `work` on a new thread, under LogExceptions() and in the default floating-point mode. If
// there is no thread to be had, the error is RESOURCE_EXHAUSTED and names the limit.
absl::StatusOr<std::thread> StartThread(const char* what, std::function<void()> work);

}  // namespace rowfleet
