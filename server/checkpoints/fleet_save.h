// The leader's part in saving a checkpoint.
#pragma once

#include "server/director.h"

namespace rowfleet {

// The catalogue does not change meanwhile, and every partition knows it. With no `request`, it is
// the timer's.
absl::StatusOr<v1::CheckpointInfo> SaveCheckpoint(const Office& office, Director& director,
                                                  Peers& peers, const v1::ChangeRequest* request);

}  // namespace rowfleet
