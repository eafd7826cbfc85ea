#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/periodic.h"
#include "server/control/bootstrapper.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

class Controller;

// On the servers of partition 0. It has a Leader while this server is that partition's primary, and
// on server 0 it forms the fleet while there is none. Thread-safe.
class ControllerHost {
 public:
  // `fleet` is as this server dials it. `manager` outlives it.
  ControllerHost(ReplicaManager& manager, FleetConfig fleet)
      : manager_(manager), fleet_(std::move(fleet)) {}

  // Call it once the server listens.
  void Start();

  // For a client of `generation`, or of none yet.
  absl::StatusOr<std::shared_ptr<Controller>> Find(Generation generation) const;

 private:
  Duration Step();
  void SetObstacle(const absl::Status& obstacle);

  ReplicaManager& manager_;
  const FleetConfig fleet_;

  mutable Mutex mutex_;
  std::shared_ptr<Controller> controller_ ABSL_GUARDED_BY(mutex_);
  absl::Status obstacle_ ABSL_GUARDED_BY(mutex_);  // What last kept the fleet from forming.

  // For the thread below alone.
  std::optional<Bootstrapper> bootstrapper_;
  const Time started_ = Clock::now();
  std::string logged_obstacle_;
  std::optional<Periodic> thread_;
};

}  // namespace rowfleet
