// The controller's part in enabling a feature. net/wire/features.h describes the whole scheme.
#pragma once

#include <string>

#include "server/control/cluster_state_publisher.h"

namespace rowfleet {

// Once this returns OK, every copy that is in sync or joining has the feature, and no primary lets
// a copy join without it. It is safe to repeat. The caller makes no other decision meanwhile.
//
// UNIMPLEMENTED names a server that lacks the feature. A server that is down and is no longer one
// of its partition's copies is not waited for.
absl::Status EnableFeature(const std::string& feature, const ControllerContext& context,
                           ClusterStatePublisher& publisher, FleetChannels& peers);

}  // namespace rowfleet
