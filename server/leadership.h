#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/periodic.h"
#include "server/founder.h"
#include "server/node.h"

namespace rowfleet {

class Leader;

// On the servers of partition 0. It has a Leader while this server is that partition's primary, and
// on server 0 it forms the fleet while there is none. Thread-safe.
class Leadership {
 public:
  // `fleet` is as this server dials it. `node` outlives it.
  Leadership(Node& node, FleetConfig fleet) : node_(node), fleet_(std::move(fleet)) {}

  // Call it once the server listens.
  void Start();

  // For a client of `generation`, or of none yet.
  absl::StatusOr<std::shared_ptr<Leader>> Find(Generation generation) const;

 private:
  Duration Step();
  void SetObstacle(const absl::Status& obstacle);

  Node& node_;
  const FleetConfig fleet_;

  mutable Mutex mutex_;
  std::shared_ptr<Leader> leader_ ABSL_GUARDED_BY(mutex_);
  absl::Status obstacle_ ABSL_GUARDED_BY(mutex_);  // What last kept the fleet from forming.

  // For the thread below alone.
  std::optional<Founder> founder_;
  const Time started_ = Clock::now();
  std::string logged_obstacle_;
  std::optional<Periodic> thread_;
};

}  // namespace rowfleet
