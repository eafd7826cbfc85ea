// A DiskThread makes the system calls of one save, restore or load. A call on a stalled file system
// may never return and cannot be interrupted, so its owner gives up instead, and leaves the thread
// to end by itself.
//
// Threads: one thread owns the object. Jobs run one at a time, on a thread of their own.
//
// Invariants: no method waits for longer than its timeout without progress. A job may
// outlive its owner and the whole server, so it uses only what it has captured by value and what
// Make() has made. Only a few threads are left behind on one directory; after that, jobs fail at
// once until some of them have ended.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "base/status.h"
#include "base/time.h"
#include "server/checkpoint/checksummed_file.h"

namespace rowfleet {

class DiskThread {
 public:
  // A long job calls `progress` between its steps, and stops if that gives an error.
  using Job = std::function<absl::Status(const Watch& progress)>;

  // How errors speak of the directory, and what they advise after a timeout.
  struct Wording {
    const char* directory;
    const char* advice;
  };
  static constexpr Wording kOfCheckpoints{"the checkpoint directory",
                                          ", or raise --checkpoint-timeout"};

  // An error from `watch`, which is called on the owner's thread, ends any wait.
  DiskThread(std::string directory, Duration timeout, Watch watch,
             Wording wording = kOfCheckpoints);
  ~DiskThread();
  DiskThread(const DiskThread&) = delete;
  DiskThread& operator=(const DiskThread&) = delete;

  // Makes an object for jobs to use. The thread destroys it, as closing a file can stall too.
  template <typename T, typename... Arguments>
  T* Make(Arguments&&... arguments) {
    const auto object = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    Own(object);
    return object.get();
  }

  // Waits for the job before, as Await() does, and then begins `job`.
  absl::Status Start(Job job);

  // Waits for the last job, and gives its error. After any error, every later call gives the same.
  absl::Status Await();

  // Gives the error of `watch`, for the owner's own long work.
  absl::Status Check() const { return watch_(); }

  // Runs a function like a Job, which may also return a StatusOr, and gives its result. An error
  // that the function returns does not affect later calls.
  template <typename Function, typename Result = std::invoke_result_t<Function, const Watch&>>
  Result Run(Function function) {
    const auto result = std::make_shared<Result>();
    RF_RETURN_IF_ERROR(Start([result, function = std::move(function)](const Watch& progress) {
      *result = function(progress);
      return absl::OkStatus();
    }));
    RF_RETURN_IF_ERROR(Await());
    return std::move(*result);
  }

  // Every job in this process first calls `hook`, which may block as a stalled disk would.
  static void SetHookForTest(std::function<void()> hook);

 private:
  struct Shared;

  void Own(std::shared_ptr<void> object);
  absl::Status Spawn();

  const Duration timeout_;
  const Watch watch_;
  const Wording wording_;
  const std::shared_ptr<Shared> shared_;
  absl::Status error_;
  std::thread thread_;
};

}  // namespace rowfleet
