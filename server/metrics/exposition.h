#pragma once

#include <string>

#include "rowfleet/v1/fleet.pb.h"
#include "rowfleet/v1/monitor.pb.h"

namespace rowfleet {

// One server's metrics, in Prometheus's text format.
std::string FormatMetrics(const v1::ServerInfo& info, const v1::Readings& readings);

}  // namespace rowfleet
