#include "net/rpc/admission.h"

#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

// A server in a cgroup that exists only as files.
class AdmissionTest : public ::testing::Test {
 protected:
  AdmissionTest() {
    root_.Write("proc/meminfo", "MemTotal:  8000000 kB\nMemAvailable:  7000000 kB\n");
    root_.Write("proc/self/cgroup", "0::/\n");
    Set("memory.max", 1024 << 20);
    Set("pids.max", 100);
  }

  void Set(const std::string& file, int64_t value) {
    root_.Write("sys/fs/cgroup/" + file, Cat(value));
  }

  absl::Status Ask(Demand demand) { return admission_.Admit(demand, false).status(); }

  bool SoonRefuses(Demand demand) {
    return Eventually([&] { return !Ask(demand).ok(); });
  }

  TempDir root_;
  Admission admission_{{.threads = 12, .memory = 64 << 20}, root_.Path("")};
};

TEST_F(AdmissionTest, ShortOfMemoryItRefusesTablesThenClientsAndNeverACall) {
  const Admission::Ticket client = Must(admission_.Admit(Demand::kNewClient, false));
  Set("memory.current", 850 << 20);
  EXPECT_OK(Ask(Demand::kTable));
  Set("memory.current", 900 << 20);
  EXPECT_ERROR(Ask(Demand::kTable), kResourceExhausted, "memory.max");
  EXPECT_OK(Ask(Demand::kNewClient));
  Set("memory.current", 1000 << 20);
  EXPECT_ERROR(Ask(Demand::kNewClient), kResourceExhausted, "memory.max");
  EXPECT_OK(Ask(Demand::kReturningClient));
  EXPECT_OK(Ask(Demand::kCall));
  Set("memory.current", 100 << 20);
  EXPECT_OK(Ask(Demand::kNewClient));
  EXPECT_OK(Ask(Demand::kTable));
}

TEST_F(AdmissionTest, ShortOfThreadsItRefusesOnlyThreads) {
  const Admission::Ticket client = Must(admission_.Admit(Demand::kNewClient, false));
  Set("pids.current", 88);
  ASSERT_TRUE(SoonRefuses(Demand::kThread));
  EXPECT_ERROR(Ask(Demand::kThread), kResourceExhausted, "pids.max leaves 12 of 100 threads");
  EXPECT_TRUE(IsAtLimit(Ask(Demand::kThread)));
  for (const Demand demand : {Demand::kNewClient, Demand::kCall, Demand::kReturningClient})
    EXPECT_OK(Ask(demand));
  Set("pids.current", 50);
  EXPECT_TRUE(Eventually([&] { return Ask(Demand::kThread).ok(); }));
}

}  // namespace
}  // namespace rowfleet
