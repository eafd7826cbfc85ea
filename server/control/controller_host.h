// ControllerHost owns the Controller while this server is the primary of partition 0. On server 0
// it also forms the fleet while there is none. It does nothing on the servers of other partitions.
//
// Threads: any thread may call Find(). A thread of its own runs the Bootstrapper, and makes and
// drops the Controller.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/periodic.h"
#include "server/control/bootstrapper.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

class Controller;

class ControllerHost {
 public:
  // `fleet` has the addresses that this server dials. `manager` must outlive this object.
  ControllerHost(ReplicaManager& manager, FleetConfig fleet)
      : manager_(manager), fleet_(std::move(fleet)) {}

  // Call it once the server listens.
  void Start();

  // The controller, for a client of `generation`, which is kNone if the client has none yet. An
  // error says why this server cannot act as the controller.
  absl::StatusOr<std::shared_ptr<Controller>> Find(Generation generation) const;

 private:
  Duration Step();
  void SetBootstrapStatus(const absl::Status& status);

  ReplicaManager& manager_;
  const FleetConfig fleet_;

  mutable Mutex mutex_;
  std::shared_ptr<Controller> controller_ ABSL_GUARDED_BY(mutex_);
  absl::Status bootstrap_status_ ABSL_GUARDED_BY(mutex_);  // What last kept the fleet from forming.

  // Only `thread_` uses these.
  std::optional<Bootstrapper> bootstrapper_;
  const Time started_ = Clock::now();
  std::string logged_error_;
  std::optional<Periodic> thread_;
};

}  // namespace rowfleet
