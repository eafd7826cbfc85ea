#pragma once

#include <string>

#include "client/connection/control_client.h"
#include "client/operation/operation.h"

namespace rowfleet {

// Tracks a synchronous push from when its rows have been sent until the step is applied or fails.
// It waits for slow members. If the step cannot succeed it withdraws from every partition, so that
// the other members learn of the failure too. Only the thread that runs the push may use it.
class SyncStepWaiter {
 public:
  // All arguments must outlive this object.
  SyncStepWaiter(Operation& push, const ClientOptions& options, const std::string& role,
                 ControlClient& control)
      : push_(&push), options_(&options), role_(&role), control_(&control) {}

  Operation& push() const { return *push_; }

  // Returns whether the step is over, and if so sets the push's final status.
  bool TryFinish();

  // Returns the next kAwaitStep operation, which either polls the partitions or withdraws.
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
