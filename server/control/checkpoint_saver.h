// The controller's part in saving a checkpoint.
#pragma once

#include "server/control/cluster_state_publisher.h"

namespace rowfleet {

// Every partition must know the current catalogue, which must not change during the call. A null
// `request` means an automatic checkpoint.
absl::StatusOr<v1::CheckpointInfo> SaveCheckpoint(const ControllerContext& context,
                                                  ClusterStatePublisher& publisher,
                                                  FleetChannels& peers,
                                                  const v1::ChangeRequest* request);

}  // namespace rowfleet
