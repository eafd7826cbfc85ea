// How much memory the host and this process's cgroup have left.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace rowfleet {

struct SystemMemory {
  // What is kept free of tables and large requests, for buffers and for other processes.
  uint64_t margin() const;

  // Names the limit, as in "the host's 8.0 GiB".
  std::string DescribeLimit() const;

  uint64_t host_total;
  uint64_t limit;      // The host's memory, or the tightest cgroup limit if that is lower.
  uint64_t available;  // What can still be taken, counting page cache that can be dropped.
  const char* cgroup_file = nullptr;  // The file that holds `limit`, if it is a cgroup's.
};

// Reads /proc and /sys/fs/cgroup (version 1 or 2) under `root`. An unreadable file sets no limit.
SystemMemory ReadSystemMemory(const std::string& root = "");

// Returns this process's resident memory, or 0 if that cannot be read.
uint64_t ResidentBytes();

// Asks for huge pages behind a large block that has yet to be touched, as NumPy does for its
// arrays. They are several times quicker to fault in, and spare random accesses their TLB misses.
void AdviseHugePages(void* block, size_t bytes);

// Fails unless the system could provide `bytes` now and keep a margin. Other processes take memory
// too, so code that fills a large reservation should check again at each step.
absl::Status CheckSpareMemory(uint64_t bytes);

// For a server's program. gRPC reads on whichever thread is free, and each of malloc's arenas would
// keep buffers of its own. An embedded server does not own its process, and does not call it.
void LimitMallocArenas();

}  // namespace rowfleet
