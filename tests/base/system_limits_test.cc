#include "base/system_limits.h"

#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

class SystemLimitsTest : public ::testing::Test {
 protected:
  std::string root() const { return root_.Path(""); }

  TempDir root_;
};

TEST_F(SystemLimitsTest, WithNoFilesThereAreNone) {
  EXPECT_EQ(ThreadHeadroom(root()).spare, Headroom::kUnlimited);
  EXPECT_EQ(CpuQuota(root()), std::nullopt);
  EXPECT_OK(CheckSpareAddressSpace(uint64_t{1} << 50, root()));
}

TEST_F(SystemLimitsTest, TheTightestCgroupOfVersionTwoCounts) {
  root_.Write("proc/self/cgroup", "0::/pod/app\n");
  root_.Write("sys/fs/cgroup/cpu.max", "max 100000\n");
  root_.Write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root_.Write("sys/fs/cgroup/pod/app/cpu.max", "400000 50000\n");
  EXPECT_EQ(CpuQuota(root()), 3);

  root_.Write("sys/fs/cgroup/pids.max", "max\n");
  root_.Write("sys/fs/cgroup/pod/pids.max", "500\n");
  root_.Write("sys/fs/cgroup/pod/pids.current", "490\n");
  root_.Write("sys/fs/cgroup/pod/app/pids.max", "100\n");
  root_.Write("sys/fs/cgroup/pod/app/pids.current", "30\n");
  EXPECT_EQ(ThreadHeadroom(root()).ToString(), "the cgroup's pids.max leaves 10 of 500 threads");
}

TEST_F(SystemLimitsTest, AContainerOnVersionOneSeesItsLimitsAtTheRoot) {
  root_.Write("proc/self/cgroup", "7:cpuset:/b\n5:cpu,cpuacct:/docker/a\n3:pids:/docker/a\n0::/\n");
  root_.Write("sys/fs/cgroup/cpu/b/cpu.cfs_quota_us", "1000\n");
  root_.Write("sys/fs/cgroup/cpu/b/cpu.cfs_period_us", "100000\n");
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(root()), std::nullopt);
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(CpuQuota(root()), 2);

  root_.Write("sys/fs/cgroup/pids/pids.max", "40\n");
  root_.Write("sys/fs/cgroup/pids/pids.current", "45\n");
  EXPECT_EQ(ThreadHeadroom(root()).spare, 0);
}

TEST_F(SystemLimitsTest, AUsersProcessesShareTheirLimitUnlessItIsTheHostsRoot) {
  root_.Write("proc/self/limits",
              "Max processes             60       90       processes\n"
              "Max address space         unlimited  unlimited  bytes\n");
  root_.Write("proc/loadavg", "0.1 0.2 0.3 1/5000 77\n");
  root_.Write("proc/1/status", "Uid:\t0\t0\t0\t0\nThreads:\t9\n");
  root_.Write("proc/2/status", "Uid:\t7\t7\t7\t7\nThreads:\t20\n");
  root_.Write("proc/3/status", "Uid:\t7\t0\t0\t0\nThreads:\t5\n");
  root_.Write("proc/self/status", "Uid:\t7\t7\t7\t7\nThreads:\t20\n");
  EXPECT_EQ(ThreadHeadroom(root()).ToString(), "RLIMIT_NPROC (ulimit -u) leaves 35 of 60 threads");

  root_.Write("proc/self/status", "Uid:\t0\t0\t0\t0\n");
  root_.Write("proc/self/uid_map", "         0          0 4294967295\n");
  EXPECT_EQ(ThreadHeadroom(root()).spare, Headroom::kUnlimited);
  root_.Write("proc/self/uid_map", "         0       1000          1\n");
  EXPECT_EQ(ThreadHeadroom(root()).spare, 51);
}

}  // namespace
}  // namespace rowfleet
