#pragma once

#include "rowfleet/fleet_config.h"

namespace rowfleet {

// Ends every TCP connection that this process has accepted at `listen`, an IP address. Their
// descriptors stay open, for their owner to close.
void ForceCloseAccepted(const Address& listen);

}  // namespace rowfleet
