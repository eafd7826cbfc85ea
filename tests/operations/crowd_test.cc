// Many clients at once.
#include <csignal>

#include "base/cgroup.h"
#include "net/discovery/primary_resolver.h"
#include "net/rpc/typed_call.h"
#include "tests/collective/team.h"

namespace rowfleet {
namespace {

constexpr int kCrowd = kSanitized ? 40 : 96;

uint64_t ThreadsOf(const Program& program) {
  return NumberAfter(ReadKernelFile(Cat("/proc/", program.pid(), "/status")), "Threads:").value();
}

class ACrowd : public ::testing::Test {
 protected:
  ACrowd() {
    EXPECT_TRUE(AwaitWhole(fleet_.config()));
    for (int rank = 0; rank < kCrowd; ++rank) {
      ClientOptions options = Member(rank, kCrowd);
      options.outage_timeout = kPatience;
      clients_.push_back(fleet_.Connect(options));
      tables_.push_back(Must(clients_.back().CreateTable(
          {.name = "t", .shape = {1}, .push_handler = {"add"}}, IfExists::kAttach)));
    }
  }

  float Count() const { return Must(tables_[0].Pull<float>(IdList{0}))[0]; }

  TestFleet fleet_{{.partitions = 1, .flags = {"--threads=2"}, .copies = 2}};
  std::vector<Client> clients_;
  std::vector<Table> tables_;
};

TEST_F(ACrowd, WaitsAtABarrierAndInAStepWithNoThreadOfItsOwn) {
  const IdList id = {0};
  const Floats one = {1};
  const uint64_t before = ThreadsOf(fleet_.server(0));
  std::vector<Future> steps;
  std::vector<std::future<absl::Status>> barriers;
  for (int rank = 1; rank < kCrowd; ++rank)
    barriers.push_back(
        std::async(std::launch::async, [&, rank] { return clients_[rank].Barrier(); }));
  Poller poller;
  Channel channel(poller, fleet_.config().servers[0], {});
  ASSERT_TRUE(Eventually([&] {
    const v1::Readings readings =
        Must(Invoke(channel, methods::kRead, {v1::ReadingsRequest()}, {After(kPatience)}));
    return readings.jobs().barriers_size() == 1 &&
           readings.jobs().barriers(0).waiting() == kCrowd - 1;
  }));
  EXPECT_LT(ThreadsOf(fleet_.server(0)), before + kCrowd / 2);
  EXPECT_OK(clients_[0].Barrier());
  for (std::future<absl::Status>& barrier : barriers) EXPECT_OK(barrier.get());

  for (int rank = 1; rank < kCrowd; ++rank)
    steps.push_back(tables_[rank].PushAsync(id, one, {.step = 1}));
  EXPECT_FALSE(steps.back().WaitFor(Duration(200)));
  EXPECT_LT(ThreadsOf(fleet_.server(0)), before + kCrowd / 2);
  EXPECT_OK(tables_[0].Push(id, one, {.step = 1}));
  for (const Future& step : steps) EXPECT_OK(step.Wait());
  EXPECT_EQ(Count(), kCrowd);
}

TEST_F(ACrowd, CountsExactlyThroughAFailoverAndAHandover) {
  int rounds = 0;
  const auto push_around = [&](const std::function<void()>& fault) {
    SideBySide(kCrowd, [&](int rank) {
      for (int push = 0; push < 4; ++push) {
        if (rank == 0 && push == 2) fault();
        EXPECT_OK(tables_[rank].Push(IdList{0}, Floats{1}));
      }
      EXPECT_OK(clients_[rank].Barrier());
    });
    EXPECT_EQ(Count(), 4 * kCrowd * ++rounds);
  };
  push_around([&] { fleet_.Kill(0); });
  fleet_.Start(0);
  ASSERT_TRUE(AwaitWhole(fleet_.config()));
  push_around([&] { fleet_.server(1).Signal(SIGTERM); });
  EXPECT_EQ(fleet_.server(1).Wait(), 0);
  fleet_.Start(1);
}

TEST(InACrowd, AFailedGuessComesBackToTheKnownPrimary) {
  const FleetConfig fleet = Must(FleetConfig{{{"127.0.0.1", 1}}}.WithCopies(3));
  PrimaryResolver resolver(fleet, {});
  resolver.SetClients(2500);
  for (const int next : {1, 2, 0}) {
    ASSERT_OK(resolver.NoteFailure(0, resolver.Find(0).server));
    EXPECT_EQ(resolver.Find(0).server, next);
    EXPECT_OK(resolver.CheckNotReplaced(0));
  }
  resolver.Learn({2, Incarnation{1}, 5});
  EXPECT_EQ(resolver.Find(0).server, 2);
  EXPECT_ERROR(resolver.CheckNotReplaced(0), kUnavailable, "server 2 has taken over");
}

}  // namespace
}  // namespace rowfleet
