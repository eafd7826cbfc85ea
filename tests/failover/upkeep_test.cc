// Stopping, restarting and pausing servers on purpose costs clients nothing.
#include <csignal>
#include <future>

#include "kernels/device.h"
#include "server/runtime/device_registry.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

Table MakeCounters(const Client& client) {
  return Must(client.CreateTable({.name = "counters", .shape = {2}, .push_handler = {"add"}}));
}

// Adds 1 to every row again and again, and checks each time that a pull sees it.
class Pusher {
 public:
  explicit Pusher(const Table& table)
      : thread_(std::async(std::launch::async, [this, table] {
          while (!stop_) {
            ASSERT_OK(table.Push(Iota(2), Floats(2, 1)));
            ASSERT_THAT(Must(table.Pull<float>(Iota(2))), Each(++count_));
          }
        })) {}
  ~Pusher() { stop_ = true; }

  bool GoesOn() const {
    return Eventually([&, before = count_.load()] { return count_ > before + 1; });
  }

 private:
  std::atomic<bool> stop_ = false;
  std::atomic<int> count_ = 0;
  std::future<void> thread_;
};

void Terminate(TestFleet& fleet, int id) {
  fleet.server(id).Signal(SIGTERM);
  EXPECT_EQ(fleet.server(id).Wait(), 0);
}

bool AwaitServing(const FleetConfig& fleet, int id) {
  return Eventually(
      [&] { return Must(Describe(fleet, id)).state() == v1::ServerInfo::STATE_SERVING; });
}

TEST(Upkeep, ARollingRestartWaitsForNoTimeoutAndLeavesThePrimariesAtHome) {
  // With these timeouts a failover would outlast the clients' patience, so only handovers can pass.
  TestFleet fleet({.flags = {"--lease=60", "--failure-timeout=600", "--max-lag=600"},
                   .copies = 2,
                   .rebalance_after = 0.05});
  const Client client = fleet.Connect(Member(0, 1));
  const Pusher pusher(MakeCounters(client));
  for (int id = 0; id < 4; ++id) {
    Terminate(fleet, id);
    EXPECT_THAT(fleet.server(id).errors(), ::testing::Not(HasSubstr("may be lost")));
    ASSERT_TRUE(pusher.GoesOn());
    EXPECT_OK(client.Barrier());
    fleet.Start(id);
    ASSERT_TRUE(AwaitWhole(fleet.config()));
    for (const int home : {0, 2}) ASSERT_TRUE(AwaitServing(fleet.config(), home));
  }
  ASSERT_TRUE(pusher.GoesOn());
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Upkeep, AHandoverEndsTheLeaseInMappedMemory) {
  EmbeddedFleet fleet(
      [](ServerOptions& options) {
        options.lease = std::chrono::seconds(1);
        options.rebalance_after = Duration(1);
      },
      2);
  const Client client = fleet.Connect();
  const Table table = MakeCounters(client);
  fleet.Stop(0);
  const Pusher pusher(table);  // It maps the rows of server 3, which stays alive as a backup.
  ASSERT_TRUE(pusher.GoesOn());
  fleet.Start(0);
  ASSERT_TRUE(AwaitServing(fleet.config(), 0));
  EXPECT_TRUE(pusher.GoesOn());
  EXPECT_THAT(Must(Describe(fleet.config(), 0)).in_sync(), ::testing::UnorderedElementsAre(0, 3));
}

TEST(Upkeep, TheLastCopySaysWhatIsLost) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  MakeCounters(fleet.Connect());
  for (const int id : {0, 1}) Terminate(fleet, id);
  EXPECT_THAT(fleet.server(1).errors(),
              HasSubstr("in 1 table may be lost; with a --checkpoint-dir"));
}

TEST(Upkeep, TheLastCopyServesUntilAnotherHasCaughtUp) {
  TestFleet fleet({.partitions = 1, .start = false, .copies = 2});
  fleet.Start(0, {"--handover-timeout=600"});
  fleet.Start(1);
  const Client client = fleet.Connect();
  const Pusher pusher(MakeCounters(client));
  Terminate(fleet, 1);
  fleet.coordinator().Signal(SIGKILL);
  fleet.server(0).Signal(SIGTERM);
  ASSERT_TRUE(fleet.server(0).AwaitOutput("cannot hand partition 0 over yet"));
  EXPECT_TRUE(pusher.GoesOn());
  fleet.StartCoordinator();
  fleet.Start(1, {"--handover-timeout=0.1"});
  EXPECT_EQ(fleet.server(0).Wait(), 0);
  EXPECT_THAT(fleet.server(0).errors(), ::testing::Not(HasSubstr("may be lost")));
  EXPECT_TRUE(pusher.GoesOn());
}

TEST(Upkeep, AFleetThatIsStoppedAllAtOnceSavesEveryAcknowledgedPush) {
  for (const int copies : {1, 2}) {
    const TempDir folder;
    const TestFleet::Options options{
        .flags = {"--checkpoint-dir=" + folder.Path(""), "--restore=latest"}, .copies = copies};
    float acknowledged = 0;
    {
      TestFleet fleet(options);
      const Client client = fleet.Connect({.outage_timeout = std::chrono::seconds(1)});
      const Table table = MakeCounters(client);
      for (; table.Push(Iota(2), Floats(2, 1)).ok(); ++acknowledged) {
        if (acknowledged != 10) continue;
        for (int id = 0; id < fleet.config().size(); ++id) fleet.server(id).Signal(SIGTERM);
      }
      // A backup that is slow to stop may take over after the save, and fail to make another.
      std::string logs;
      for (int id = 0; id < fleet.config().size(); ++id) {
        EXPECT_EQ(fleet.server(id).Wait(), 0);
        logs += fleet.server(id).errors();
      }
      EXPECT_THAT(logs, HasSubstr("are in the checkpoint"));
    }
    const TestFleet restored(options);
    const Client client = restored.Connect();
    EXPECT_THAT(Must(Must(client.OpenTable("counters")).Pull<float>(Iota(2))),
                Each(::testing::AnyOf(acknowledged, acknowledged + 1)));
  }
}

TEST(Upkeep, ABackupThatWasPausedKeepsItsRows) {
  TestFleet fleet({.partitions = 1, .flags = {"--failure-timeout=1"}, .copies = 2});
  const Client client = fleet.Connect();
  const Pusher pusher(MakeCounters(client));
  const auto mapped = MapFirstTable(fleet, 1, 2);
  ASSERT_TRUE(Eventually([&] { return TallyIn(*mapped) > 0; }));
  fleet.server(1).Pause();
  EXPECT_TRUE(Eventually([&] { return Must(Describe(fleet.config(), 0)).in_sync_size() == 1; }));
  EXPECT_TRUE(pusher.GoesOn());
  const float missed = Must(Must(client.OpenTable("counters")).Pull<float>(Iota(1)))[0];
  fleet.server(1).Signal(SIGCONT);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  // A fresh copy would be in other memory.
  EXPECT_TRUE(Eventually([&] { return TallyIn(*mapped) > missed; }));
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Upkeep, ATableThatABackupIsSlowToMakeHoldsUpNoPushAndDropsNoBackup) {
  // Opening a device is the slow part here, as it can be held for as long as the test likes.
  std::atomic<int> opened = 0;
  Event all_opening;
  Event backup_may_go;
  ThreadPool pool(1);
  DeviceRegistry::SetGpuOpenerForTest([&](int /*index*/) {
    const bool is_last = ++opened == 4;
    if (is_last) all_opening.Set();
    (is_last ? backup_may_go : all_opening).WaitUntil(After(kPatience));
    return MakeCpuDevice(pool);
  });
  {
    EmbeddedFleet fleet([](ServerOptions& options) { options.max_lag = std::chrono::seconds(2); },
                        2);
    const Client client = fleet.Connect();
    const Pusher pusher(MakeCounters(client));
    auto created = std::async(std::launch::async, [&] {
      return client.CreateTable({.name = "slow", .shape = {2}, .device = "cuda:0"}).status();
    });
    EXPECT_TRUE(all_opening.WaitUntil(After(kPatience)));
    EXPECT_EQ(created.wait_for(std::chrono::seconds(3)), std::future_status::timeout);
    EXPECT_TRUE(pusher.GoesOn());
    for (const int id : {0, 2}) EXPECT_EQ(Must(Describe(fleet.config(), id)).in_sync_size(), 2);
    backup_may_go.Set();
    EXPECT_OK(created.get());
  }
  DeviceRegistry::SetGpuOpenerForTest(nullptr);
}

TEST(Upkeep, TimeoutsThatCannotWorkAreRefused) {
  const auto start = [](ServerOptions options) {
    options.fleet = Must(FleetConfig::Parse("127.0.0.1 1"));
    return Server::Start(std::move(options)).status();
  };
  EXPECT_ERROR(start({.lease = Duration(1)}), kInvalidArgument, "--lease is 0.001 s");
  EXPECT_ERROR(start({.lease = std::chrono::seconds(2)}), kInvalidArgument, "three times --lease");
  EXPECT_ERROR(start({.max_lag = Duration(0)}), kInvalidArgument, "--max-lag");
}

}  // namespace
}  // namespace rowfleet
