// Finding this process's control groups, of version 1 or 2, and reading the kernel's numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rowfleet {

struct Cgroup {
  std::string folder;
  int version;
};

// Returns the groups whose `controller`, such as "pids", may limit this process: its own and their
// ancestors. In a container the deeper folders may not exist. /proc and /sys are under `root`.
std::vector<Cgroup> FindCgroups(const std::string& root, std::string_view controller);

// Returns the file's text, or none if it cannot be read.
std::string ReadKernelFile(const std::string& path);

// Returns the number that follows `key` at the start of a line. "max", "unlimited" and -1 are none.
std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key);

// Returns the number that the file starts with.
inline std::optional<uint64_t> ReadKernelNumber(const std::string& path) {
  return NumberAfter(ReadKernelFile(path), "");
}

}  // namespace rowfleet
