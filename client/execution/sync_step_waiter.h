#pragma once

#include <string>

#include "client/connection/control_client.h"
#include "client/operation/operation.h"

namespace rowfleet {

// Sees a synchronous push to its end, once its rows have been sent. It waits for slow members, and
// withdraws from every partition if the step cannot succeed, so that the others are told too.
class SyncStepWaiter {
 public:
  // All its arguments outlive it.
  SyncStepWaiter(Operation& push, const ClientOptions& options, const std::string& role,
                 ControlClient& control)
      : push_(&push), options_(&options), role_(&role), control_(&control) {}

  Operation& push() const { return *push_; }

  // Whether the step is over. If so, the push now has its final status.
  bool TryFinish();

  // What to ask of the partitions next.
  Operation NextAwait();

 private:
  absl::Status CheckWorthWaiting();
  absl::Status Failure() const;
  Duration poll() const;

  Operation* push_;
  const ClientOptions* options_;
  const std::string* role_;
  ControlClient* control_;
  Time began_ = Clock::now();
  Time next_log_ = After(std::chrono::seconds(10));
  Time next_check_ = After(poll());
};

}  // namespace rowfleet
