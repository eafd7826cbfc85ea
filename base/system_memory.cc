#include "base/system_memory.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <sstream>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text_file.h"

namespace rowfleet {
namespace {

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

constexpr CgroupFiles kVersion1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                                "/memory.usage_in_bytes", "total_"};
constexpr CgroupFiles kVersion2{"/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

std::string Contents(const std::string& path) { return ReadFile(path).value_or(""); }

// The number that follows `key` at the start of a line.
std::optional<uint64_t> NumberAfter(const std::string& text, const std::string& key) {
  const size_t line = ("\n" + text).find("\n" + key);
  if (line == std::string::npos) return std::nullopt;
  const size_t start = text.find_first_not_of(' ', line + key.size());
  if (start == std::string::npos) return std::nullopt;
  return ParseInteger(text.substr(start, text.find_first_of(" \n", start) - start));
}

// A limit may be on any ancestor. In a container the deeper folders of `path` may not exist.
void ApplyCgroup(const std::string& root, const CgroupFiles& files, std::string path,
                 SystemMemory& memory) {
  while (true) {
    const std::string folder = Cat(root, files.mount, path);
    const std::optional<uint64_t> limit = NumberAfter(Contents(folder + files.limit), "");
    if (limit && *limit < memory.host_total) {
      const std::string stat = Contents(folder + "/memory.stat");
      const uint64_t cache =
          NumberAfter(stat, Cat(files.stat_prefix, "inactive_file ")).value_or(0) +
          NumberAfter(stat, Cat(files.stat_prefix, "active_file ")).value_or(0);
      const uint64_t usage = NumberAfter(Contents(folder + files.usage), "").value_or(0);
      const uint64_t held = usage - std::min(usage, cache);
      memory.limit = std::min(memory.limit, *limit);
      memory.available = std::min(memory.available, *limit - std::min(*limit, held));
    }
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return;
    path.resize(slash);
  }
}

}  // namespace

SystemMemory ReadSystemMemory(const std::string& root) {
  constexpr uint64_t kUnknownKib = std::numeric_limits<int64_t>::max() / 1024;
  const std::string meminfo = Contents(root + "/proc/meminfo");
  const uint64_t total = NumberAfter(meminfo, "MemTotal:").value_or(kUnknownKib) * 1024;
  SystemMemory memory{total, total,
                      NumberAfter(meminfo, "MemAvailable:").value_or(kUnknownKib) * 1024};
  const std::string cgroups = Contents(root + "/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty()) ApplyCgroup(root, kVersion2, fields[2], memory);
    if (absl::StrContains(fields[1], "memory")) ApplyCgroup(root, kVersion1, fields[2], memory);
  }
  return memory;
}

uint64_t ResidentBytes() {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::istringstream(ReadFile("/proc/self/statm").value_or("")) >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

absl::Status CheckSpareMemory(uint64_t bytes) {
  const SystemMemory memory = ReadSystemMemory();
  const uint64_t margin = std::clamp<uint64_t>(memory.limit / 16, 48 << 20, 1 << 30);
  const uint64_t spare = memory.available - std::min(memory.available, margin);
  if (bytes <= spare) return absl::OkStatus();
  return ResourceExhausted("it needs ", FormatBytes(bytes), " of memory, and ", FormatBytes(spare),
                           " can be spared of the ",
                           memory.limit < memory.host_total ? "cgroup's limit of " : "host's ",
                           FormatBytes(memory.limit));
}

}  // namespace rowfleet
