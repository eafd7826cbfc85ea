#include "base/system_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <sstream>

#include "base/cgroup.h"
#include "base/status.h"
#include "base/thread_pool.h"

namespace rowfleet {
namespace {

struct MemoryFiles {
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

constexpr MemoryFiles kVersion1{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"};
constexpr MemoryFiles kVersion2{"memory.max", "memory.current", ""};

void ApplyCgroup(const Cgroup& group, SystemMemory& memory) {
  const MemoryFiles& files = group.version == 1 ? kVersion1 : kVersion2;
  const std::optional<uint64_t> limit = ReadKernelNumber(Cat(group.folder, "/", files.limit));
  if (!limit || *limit >= memory.host_total) return;
  const std::string stat = ReadKernelFile(group.folder + "/memory.stat");
  const uint64_t cache = NumberAfter(stat, Cat(files.stat_prefix, "inactive_file ")).value_or(0) +
                         NumberAfter(stat, Cat(files.stat_prefix, "active_file ")).value_or(0);
  const uint64_t usage = ReadKernelNumber(Cat(group.folder, "/", files.usage)).value_or(0);
  const uint64_t held = usage - std::min(usage, cache);
  memory.limit = std::min(memory.limit, *limit);
  memory.available = std::min(memory.available, *limit - std::min(*limit, held));
  memory.cgroup_file = files.limit;
}

}  // namespace

uint64_t SystemMemory::margin() const {
  return std::clamp<uint64_t>(limit / 16, 48 << 20, 1 << 30);
}

std::string SystemMemory::DescribeLimit() const {
  if (cgroup_file == nullptr) return Cat("the host's ", FormatBytes(limit));
  return Cat("the cgroup's limit of ", FormatBytes(limit), " (", cgroup_file, ")");
}

SystemMemory ReadSystemMemory(const std::string& root) {
  constexpr uint64_t kUnknownKib = std::numeric_limits<int64_t>::max() / 1024;
  const std::string meminfo = ReadKernelFile(root + "/proc/meminfo");
  const uint64_t total = NumberAfter(meminfo, "MemTotal:").value_or(kUnknownKib) * 1024;
  SystemMemory memory{total, total,
                      NumberAfter(meminfo, "MemAvailable:").value_or(kUnknownKib) * 1024};
  for (const Cgroup& group : FindCgroups(root, "memory")) ApplyCgroup(group, memory);
  return memory;
}

uint64_t ResidentBytes() {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::istringstream(ReadKernelFile("/proc/self/statm")) >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

void AdviseHugePages(void* block, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const size_t lead = -reinterpret_cast<uintptr_t>(block) % kHugePage;
  madvise(static_cast<std::byte*>(block) + lead, (bytes - lead) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

absl::Status CheckSpareMemory(uint64_t bytes) {
  const SystemMemory memory = ReadSystemMemory();
  const uint64_t spare = memory.available - std::min(memory.available, memory.margin());
  if (bytes <= spare) return absl::OkStatus();
  return ResourceExhausted("it needs ", FormatBytes(bytes), " of memory, and ", FormatBytes(spare),
                           " can be spared of ", memory.DescribeLimit());
}

void LimitMallocArenas() { mallopt(M_ARENA_MAX, std::max(1, UsableCores() / 4)); }

}  // namespace rowfleet
