#pragma once

#include "rowfleet/v1/monitor.pb.h"
#include "server/control/controller_host.h"

namespace rowfleet {

v1::Readings TakeReadings(const ReplicaManager& manager, const ControllerHost& controller_host);

// Whether the server is a primary, or a backup that could take over.
inline bool IsInSync(const v1::ServerInfo& info) {
  return info.state() == v1::ServerInfo::STATE_SERVING ||
         info.state() == v1::ServerInfo::STATE_BACKUP;
}

}  // namespace rowfleet
