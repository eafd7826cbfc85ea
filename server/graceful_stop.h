// What a server does between being asked to stop and stopping.
#pragma once

#include "server/replica/replica_manager.h"

namespace rowfleet {

// Hands the partition to another copy, and waits up to the `handover_timeout` for one to catch up.
// The last in-sync copy instead turns its clients away, logs what is about to be lost, and has the
// controller save a checkpoint if there is a folder for one. The server must still be serving.
// `fleet` has the addresses that it dials.
void PrepareToStop(ReplicaManager& manager, const FleetConfig& fleet);

}  // namespace rowfleet
