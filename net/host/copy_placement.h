// Which server holds which copy of a partition.
//
// Copy 0 of partition m is always on the first server of line m of the ip_config, and copy k on the
// k-th server of some line. By default that line is m + k, which is called the rotated placement.
// If lines share hosts, that may put two copies on one host when there is no need to, and a new
// fleet then uses the spread placement instead.
//
// Every server works the spread placement out for itself, so it must never change for a given
// ip_config. Another algorithm would need another feature (see net/wire/features.h).
#pragma once

#include <string>
#include <vector>

#include "rowfleet/fleet_config.h"

namespace rowfleet {

// `fleet` with the placement that a new fleet gets. Each host is in as many partitions as it can
// be, and the partitions' numbers of hosts differ by at most one. The placement is the rotated one,
// and so empty, unless that is worse.
FleetConfig SpreadCopies(FleetConfig fleet);

// The id that the server would have if the servers were numbered so that the placement is the
// rotated one. Callers that know no other placement are given these ids.
int RotatedIdOf(const FleetConfig& fleet, int server);

// Up to `count` lines of the ip_config, on as many different hosts as possible, starting with line
// 0.
std::vector<int> LinesOnDifferentHosts(const FleetConfig& fleet, int count);

// A warning about the partitions that have several copies on one host. Empty if there are none.
std::string DescribeSharedHosts(const FleetConfig& fleet);

}  // namespace rowfleet
