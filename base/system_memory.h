#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace rowfleet {

struct SystemMemory {
  uint64_t host_total;
  uint64_t limit;      // The host's memory, or the tightest cgroup limit if that is lower.
  uint64_t available;  // What can still be taken, counting page cache that can be dropped.
};

// From /proc and /sys/fs/cgroup, version 1 or 2, under `root`. What cannot be read sets no limit.
SystemMemory ReadSystemMemory(const std::string& root = "");

// Of this process. 0 if it cannot be read.
uint64_t ResidentBytes();

// Whether the system could give `bytes` now and keep a margin. Other processes take memory too, so
// whoever fills a large reservation asks again at each step.
absl::Status CheckSpareMemory(uint64_t bytes);

}  // namespace rowfleet
