// How many more threads and descriptors this process may have, and how much more address space and
// CPU. system_memory.h has the same for memory. Each call measures afresh, so it follows a limit
// that is changed while the process runs. A `root` is where /proc and /sys are looked for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace rowfleet {

// What the tightest limit on something leaves of it.
struct Headroom {
  static constexpr int64_t kUnlimited = int64_t{1} << 40;

  // Says so, as in "RLIMIT_NOFILE (ulimit -n) leaves 3 of 64 descriptors".
  std::string ToString() const;

  // Returns how much of `wanted` to hold back, which is at most a quarter of the limit.
  int64_t Share(int64_t wanted) const { return std::min(wanted, limit / 4); }

  int64_t spare = kUnlimited;
  int64_t limit = kUnlimited;
  const char* limit_name = "";
  const char* unit = "";
};

// The limits are a cgroup's pids.max, RLIMIT_NPROC, and RLIMIT_AS, which the stacks count against.
// The first two are shared with other processes.
Headroom ThreadHeadroom(const std::string& root = "");

// Stops counting once it has found `enough`. It works with no descriptor to spare.
Headroom DescriptorHeadroom(int64_t enough);

// Fails unless RLIMIT_AS allows `bytes` more, and leaves room for the heap and for some threads.
absl::Status CheckSpareAddressSpace(uint64_t bytes, const std::string& root = "");

// Returns the tightest CPU quota of this process's cgroups, in cores, rounded up.
std::optional<int> CpuQuota(const std::string& root = "");

// Raises the soft limit on descriptors to the hard one. It is for a program, and not a library.
void RaiseDescriptorLimit();

}  // namespace rowfleet
