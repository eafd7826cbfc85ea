#include "base/thread.h"

#include <cxxabi.h>

#include <atomic>
#include <new>

#include "base/float_mode.h"
#include "base/log.h"
#include "base/status.h"
#include "base/system_limits.h"
#include "base/time.h"

namespace rowfleet {
namespace {

// Call this in a catch block.
absl::Status DescribeCurrentException() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    const auto* system = dynamic_cast<const std::system_error*>(&error);
    if (system == nullptr || system->code() != std::errc::resource_unavailable_try_again) {
      return Internal("unexpected exception ", Quote(error.what()));
    }
    const Headroom room = ThreadHeadroom();
    return ResourceExhausted("cannot start a thread",
                             room.limit == Headroom::kUnlimited ? "" : Cat(": ", room.ToString()));
  } catch (...) {
    return Internal("unexpected exception, which is no std::exception");
  }
}

}  // namespace

absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> work) {
  // It is made beforehand, as a copy takes no memory.
  static const auto& out_of_memory = *new absl::Status(ResourceExhausted("it is out of memory"));
  try {
    try {
      return work();
    } catch (const abi::__forced_unwind&) {
      throw;  // The thread is being ended, as Python does with its daemon threads.
    } catch (...) {
      return DescribeCurrentException();
    }
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  }
}

bool LogExceptions(const char* what, absl::FunctionRef<void()> work) {
  static std::atomic<Time> next_warning;
  const absl::Status status = CatchExceptions([&] {
    work();
    return absl::OkStatus();
  });
  if (status.ok()) return true;
  if (Clock::now() >= next_warning.load()) {
    next_warning = After(std::chrono::seconds(1));
    CatchExceptions([&] {
      LogWarning(what, " has failed: ", status.message());
      return absl::OkStatus();
    }).IgnoreError();
  }
  return false;
}

absl::StatusOr<std::thread> StartThread(const char* what, std::function<void()> work) {
  std::thread thread;
  RF_RETURN_IF_ERROR(CatchExceptions([&] {
    thread = std::thread([what, work = std::move(work)] {
      const DefaultFloatMode float_mode;
      LogExceptions(what, work);
    });
    return absl::OkStatus();
  }));
  return thread;
}

}  // namespace rowfleet
