#pragma once

#include "rowfleet/v1/monitor.pb.h"
#include "server/leadership.h"

namespace rowfleet {

v1::Readings TakeReadings(const Node& node, const Leadership& leadership);

// Whether it is a primary, or a backup that could take over.
inline bool IsInSync(const v1::ServerInfo& info) {
  return info.state() == v1::ServerInfo::STATE_SERVING ||
         info.state() == v1::ServerInfo::STATE_BACKUP;
}

}  // namespace rowfleet
