#include "base/system_memory.h"

#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

class SystemMemoryTest : public ::testing::Test {
 protected:
  SystemMemoryTest() { root_.Write("proc/meminfo", "MemTotal:  1000 kB\nMemAvailable:  800 kB\n"); }
  SystemMemory Read() const { return ReadSystemMemory(root_.Path("")); }

  TempDir root_;
};

TEST_F(SystemMemoryTest, WithNoCgroupItIsTheHosts) {
  EXPECT_EQ(Read().limit, 1000 * 1024);
  EXPECT_EQ(Read().available, 800 * 1024);
}

TEST_F(SystemMemoryTest, TheLimitOfAnAncestorCountsAndPageCacheIsFree) {
  root_.Write("proc/self/cgroup", "0::/pod/app\n");
  root_.Write("sys/fs/cgroup/pod/app/memory.max", "max\n");
  root_.Write("sys/fs/cgroup/pod/memory.max", "5000\n");
  root_.Write("sys/fs/cgroup/pod/memory.current", "3000\n");
  root_.Write("sys/fs/cgroup/pod/memory.stat", "shmem 900\ninactive_file 400\nactive_file 100\n");
  EXPECT_EQ(Read().limit, 5000);
  EXPECT_EQ(Read().available, 2500);
}

TEST_F(SystemMemoryTest, AContainerOnVersionOneSeesItsLimitAtTheRoot) {
  root_.Write("proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n");
  root_.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
  root_.Write("sys/fs/cgroup/memory/memory.usage_in_bytes", "4500\n");
  EXPECT_EQ(Read().limit, 4000);
  EXPECT_EQ(Read().available, 0);
}

}  // namespace
}  // namespace rowfleet
