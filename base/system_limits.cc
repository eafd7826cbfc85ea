#include "base/system_limits.h"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>
#include <sstream>

#include "base/cgroup.h"
#include "base/status.h"

namespace rowfleet {
namespace {

constexpr const char* kAddressLimitName = "RLIMIT_AS (ulimit -v)";

// gRPC aborts if malloc fails, so this much address space is never given to stacks or tables.
constexpr uint64_t kHeapRoom = 64 << 20;

uint64_t StackBytes() {
  size_t bytes = 8 << 20;
  pthread_attr_t defaults;
  if (pthread_attr_init(&defaults) != 0) return bytes;
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

uint64_t Excess(uint64_t amount, uint64_t over) { return amount - std::min(amount, over); }

uint64_t MappedBytes(const std::string& root) {
  return NumberAfter(ReadKernelFile(root + "/proc/self/status"), "VmSize:").value_or(0) * 1024;
}

// The number follows the slash in "0.1 0.2 0.3 1/234 5678".
uint64_t ThreadsOfHost(const std::string& root) {
  const std::string load = ReadKernelFile(root + "/proc/loadavg");
  return NumberAfter(load.substr(load.find('/') + 1), "").value_or(Headroom::kUnlimited);
}

// Returns what counts against an RLIMIT_NPROC of `limit`, or nullopt if that limit does not apply.
std::optional<uint64_t> ThreadsOfUser(const std::string& root, uint64_t limit) {
  const std::optional<uint64_t> user =
      NumberAfter(ReadKernelFile(root + "/proc/self/status"), "Uid:");
  if (!user) return std::nullopt;
  if (*user == 0) {
    // The host's root is exempt. That of a user namespace is not.
    uint64_t inside = 0;
    uint64_t outside = 0;
    std::istringstream(ReadKernelFile(root + "/proc/self/uid_map")) >> inside >> outside;
    if (outside == 0) return std::nullopt;
  }
  // The kernel does not show its count, and reading every process is slow. So far from the limit,
  // an upper bound serves.
  if (const uint64_t all = ThreadsOfHost(root); all + 1024 < limit / 2) return all;
  uint64_t threads = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator at(root + "/proc", error), end; !error && at != end;
       at.increment(error)) {
    if (!ParseInteger(at->path().filename().native())) continue;
    const std::string status = ReadKernelFile(at->path() / "status");
    if (NumberAfter(status, "Uid:") == user) threads += NumberAfter(status, "Threads:").value_or(0);
  }
  return threads;
}

}  // namespace

std::string Headroom::ToString() const {
  return Cat(limit_name, " leaves ", spare, " of ", limit, " ", unit);
}

Headroom ThreadHeadroom(const std::string& root) {
  Headroom tightest;
  const auto consider = [&tightest](uint64_t limit, uint64_t used, const char* name) {
    const auto spare = static_cast<int64_t>(Excess(limit, used));
    if (spare < tightest.spare) tightest = {spare, static_cast<int64_t>(limit), name, "threads"};
  };
  for (const Cgroup& group : FindCgroups(root, "pids")) {
    if (const std::optional<uint64_t> limit = ReadKernelNumber(group.folder + "/pids.max")) {
      consider(*limit, ReadKernelNumber(group.folder + "/pids.current").value_or(0),
               "the cgroup's pids.max");
    }
  }
  const std::string limits = ReadKernelFile(root + "/proc/self/limits");
  if (const std::optional<uint64_t> limit = NumberAfter(limits, "Max processes")) {
    if (const std::optional<uint64_t> used = ThreadsOfUser(root, *limit)) {
      consider(*limit, *used, "RLIMIT_NPROC (ulimit -u)");
    }
  }
  if (const std::optional<uint64_t> limit = NumberAfter(limits, "Max address space")) {
    consider(*limit / StackBytes(), (MappedBytes(root) + kHeapRoom) / StackBytes(),
             kAddressLimitName);
  }
  return tightest;
}

Headroom DescriptorHeadroom(int64_t enough) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return {};
  const auto limit =
      static_cast<int>(std::min<rlim_t>(files.rlim_cur, std::numeric_limits<int>::max()));
  Headroom room{0, limit, "RLIMIT_NOFILE (ulimit -n)", "descriptors"};
  // The limit is on a descriptor's number, and the highest numbers are the last to be taken. poll()
  // marks those that are not open.
  std::array<pollfd, 128> block{};
  for (int end = limit; end > 0 && room.spare < enough;) {
    const int count = std::min<int>(end, block.size());
    for (int i = 0; i < count; ++i) block[i] = {.fd = end - 1 - i};
    if (poll(block.data(), count, 0) < 0) {
      if (errno == EINTR) continue;
      break;
    }
    room.spare += std::count_if(block.begin(), block.begin() + count,
                                [](const pollfd& one) { return one.revents == POLLNVAL; });
    end -= count;
  }
  return room;
}

absl::Status CheckSpareAddressSpace(uint64_t bytes, const std::string& root) {
  constexpr uint64_t kThreadsKept = 24;
  const std::optional<uint64_t> limit =
      NumberAfter(ReadKernelFile(root + "/proc/self/limits"), "Max address space");
  if (!limit) return absl::OkStatus();
  const uint64_t spare =
      Excess(*limit, MappedBytes(root) + kHeapRoom + kThreadsKept * StackBytes());
  if (bytes <= spare) return absl::OkStatus();
  return ResourceExhausted("it needs ", FormatBytes(bytes), " of memory, and ", FormatBytes(spare),
                           " can be spared of the ", FormatBytes(*limit), " that ",
                           kAddressLimitName, " allows");
}

std::optional<int> CpuQuota(const std::string& root) {
  std::optional<int> tightest;
  for (const Cgroup& group : FindCgroups(root, "cpu")) {
    const std::string text = group.version == 2
                                 ? ReadKernelFile(group.folder + "/cpu.max")
                                 : ReadKernelFile(group.folder + "/cpu.cfs_quota_us") + " " +
                                       ReadKernelFile(group.folder + "/cpu.cfs_period_us");
    int64_t quota = 0;
    int64_t period = 0;
    std::istringstream(text) >> quota >> period;
    if (quota <= 0 || period <= 0) continue;
    const auto cores = static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, 1 << 20));
    tightest = std::min(cores, tightest.value_or(cores));
  }
  return tightest;
}

void RaiseDescriptorLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace rowfleet
