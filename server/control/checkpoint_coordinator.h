// The leader's part in saving a checkpoint.
#pragma once

#include "server/control/cluster_state_publisher.h"

namespace rowfleet {

// The catalogue does not change meanwhile, and every partition knows it. With no `request`, it is
// the timer's.
absl::StatusOr<v1::CheckpointInfo> SaveCheckpoint(const ControllerContext& context,
                                                  ClusterStatePublisher& publisher,
                                                  FleetChannels& peers,
                                                  const v1::ChangeRequest* request);

}  // namespace rowfleet
