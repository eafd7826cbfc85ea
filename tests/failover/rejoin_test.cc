// What a backup is given, shown by failing over to it.
#include <future>
#include <random>

#include "base/mutex.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// Each server of a partition in turn is killed and rejoins, so the primary's rows are a copy's
// copy.
void ReplaceAll(TestFleet& fleet, int partition) {
  for (const int copy : {1, 0}) {
    const int id = fleet.config().ServerOf(partition, copy);
    fleet.Kill(id);
    fleet.Start(id);
    ASSERT_TRUE(AwaitWhole(fleet.config()));
  }
}

TEST(Rejoin, BringsPoliciesHandlersStateAndAHalfCollectedStep) {
  TestFleet fleet({.copies = 2});
  const Client first = fleet.Connect(Member(0, 2));
  const Client second = fleet.Connect(Member(1, 2));
  ASSERT_OK(first.RegisterBook(Must(PartitionBook::FromMaps(2, IdList{1, 0, 0, 1}))));
  const Table table =
      Must(first.CreateTable({.name = "t",
                              .shape = {4},
                              .policy = "node",
                              .initializer = Constant{1},
                              .push_handler = {"seen = seen + value; row = row + seen"}}));
  ASSERT_OK(table.SetPullHandler({"value = row * 2"}));
  ASSERT_OK(table.Push(Iota(4), Floats(4, 10)));
  const Floats ones(4, 1);
  const IdList ids = Iota(4);
  const Future half = table.PushAsync(ids, ones, {.step = 1});
  ReplaceAll(fleet, 0);

  EXPECT_FALSE(half.IsDone());
  EXPECT_OK(Must(second.OpenTable("t")).Push(ids, Floats(4, 2), {.step = 1}));
  EXPECT_OK(half.Wait());
  EXPECT_THAT(Must(table.Pull<float>(ids)), Each(2 * (1 + 10 + 13)));
  EXPECT_EQ(Must(second.FindPolicy("node")).RowsIn(0), 2);
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Rejoin, PushesAndChangesOfTheCatalogueDuringASnapshotCountOnce) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect();
  constexpr int64_t kRows = kSanitized ? 2 << 20 : 16 << 20;  // Several pieces of a snapshot.
  const Table table =
      Must(client.CreateTable({.name = "big", .shape = {kRows}, .push_handler = {"add"}}));
  IdList ids = Iota(1024);
  for (int64_t& id : ids) id *= kRows / 1024;
  std::atomic<bool> stop = false;
  auto pushes = std::async(std::launch::async, [&] {
    float count = 0;
    for (; !stop; ++count) EXPECT_OK(table.Push(ids, Floats(ids.size(), 1)));
    return count;
  });
  auto changes = std::async(std::launch::async, [&] {
    const TableSpec spec{.name = "small", .shape = {1000}, .initializer = Normal{.seed = 1}};
    while (!stop) {
      const Table small = Must(client.CreateTable(spec, IfExists::kReplace));
      EXPECT_OK(small.SetPushHandler({"adam"}));
      EXPECT_OK(small.Push(Iota(1000), Floats(1000, 1)));
    }
  });
  ReplaceAll(fleet, 0);
  EXPECT_OK(Verify(fleet.config()));
  stop = true;
  changes.get();
  const float count = pushes.get();
  EXPECT_THAT(Must(table.Pull<float>(ids)), Each(count));
  EXPECT_EQ(Must(table.CountNonzero()), 1024);
}

// Two ranks take `steps` steps. Rank 0 calls `disturb` just before each.
Floats TrainWithAdam(const TestFleet& fleet, int steps, const std::function<void(int)>& disturb) {
  constexpr int64_t kRows = 2000;
  constexpr int64_t kWidth = 16;
  const auto train = [&](int rank) {
    ClientOptions options = Member(rank, 2);
    options.same_host = rank == 0;
    options.chunk_bytes = 4096;
    const Client client = fleet.Connect(options);
    const Table table = Must(client.CreateTable({.name = "emb",
                                                 .shape = {kRows, kWidth},
                                                 .initializer = Normal{.seed = 7},
                                                 .push_handler = {"adam", {{"lr", 0.01}}}}));
    std::mt19937 random(rank);
    for (int step = 0; step < steps; ++step) {
      IdList ids(500);
      for (int64_t& id : ids) id = static_cast<int64_t>(random() % kRows);
      Floats gradients = Must(table.Pull<float>(ids));
      for (float& gradient : gradients) gradient = gradient * gradient - 0.5F;
      const Future push = table.PushAsync(ids, gradients, {.step = step});
      if (rank == 0) disturb(step);
      EXPECT_OK(push.Wait());
    }
    return Must(table.Pull<float>(Iota(kRows)));
  };
  auto other = std::async(std::launch::async, train, 1);
  Floats rows = train(0);
  EXPECT_TRUE(other.get() == rows);
  return rows;
}

TEST(Rejoin, SynchronousAdamEndsWithTheBitsOfAnUndisturbedRun) {
  constexpr int kSteps = kSanitized ? 20 : 40;  // Each ten kill one primary.
  const Floats undisturbed = TrainWithAdam(TestFleet(), kSteps, [](int) {});
  TestFleet fleet({.copies = 2});
  const Floats disturbed = TrainWithAdam(fleet, kSteps, [&](int step) {
    if (step % 10 != 5) return;
    ASSERT_TRUE(AwaitWhole(fleet.config()));
    const int victim = PrimaryOf(fleet.config(), step / 10 % 2);
    fleet.Kill(victim);
    fleet.Start(victim);
  });
  EXPECT_EQ(std::memcmp(disturbed.data(), undisturbed.data(), disturbed.size() * sizeof(float)), 0);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Rejoin, EmbeddedBackupsRunNeitherTheFillNorTheHandlers) {
  std::atomic<int> fills = 0;
  std::atomic<int> calls = 0;
  EmbeddedFleet fleet(
      [&](ServerOptions& options) {
        options.tables = {{{.name = "t", .shape = {2}, .push_handler = {"stamp"}},
                           [&](std::span<const int64_t>, const MutableTensorView& rows) {
                             ++fills;
                             ElementsOf<float>(rows)[0] = 100;
                             return absl::OkStatus();
                           }}};
        options.handlers.push["stamp"] = [&](const HandlerCall& call) {
          if (ElementsOf<float>(call.values)[0] < 0) throw std::runtime_error("negative");
          ElementsOf<float>(call.rows)[0] += static_cast<float>(++calls);
        };
      },
      2);
  const Client client = fleet.Connect();
  const Table table = Must(client.OpenTable("t"));
  const IdList id = {0};
  ASSERT_OK(table.Push(id, Floats{1}));
  ASSERT_OK(table.Push(id, Floats{1}, {.step = 1}));
  EXPECT_ERROR(table.Push(id, Floats{-1}), kFailedPrecondition, "negative");
  EXPECT_ERROR(table.Push(id, Floats{-1}, {.step = 2}), kFailedPrecondition, "negative");
  EXPECT_OK(Verify(fleet.config()));
  fleet.Stop(0);
  ASSERT_OK(table.Push(id, Floats{1}));
  fleet.Start(0);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  EXPECT_OK(Verify(fleet.config()));
  EXPECT_THAT(Must(table.Pull<float>(Iota(2))), ElementsAre(100 + 1 + 2 + 3, 100));
  EXPECT_EQ(fills, 2);

  fleet.server(3).Stop();  // It is not destroyed, and yet gives way.
  EXPECT_TRUE(Eventually(
      [&] { return Must(Describe(fleet.config(), 0)).state() == v1::ServerInfo::STATE_SERVING; }));
  EXPECT_OK(client.Barrier());
}

TEST(Rejoin, AHandlerThatOutlastsEveryTimeoutCausesNoFailoverAndHoldsUpNoBarrier) {
  Event entered;
  Event released;
  EmbeddedFleet fleet(
      [&](ServerOptions& options) {
        options.handlers.push["slow"] = [&](const HandlerCall&) {
          entered.Set();
          released.WaitUntil(After(kPatience));
        };
      },
      2);
  const Client client = fleet.Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {2}, .push_handler = {"slow"}}));
  auto push = std::async(std::launch::async, [&] { return table.Push(IdList{0}, Floats{1}); });
  EXPECT_TRUE(entered.WaitUntil(After(kPatience)));
  const Client member = fleet.Connect(Member(0, 1));
  for (const Time end = After(std::chrono::seconds(4)); Clock::now() < end;) {
    EXPECT_OK(member.Barrier());
    EXPECT_OK(table.Pull<float>(Iota(2)));
  }
  released.Set();
  EXPECT_OK(push.get());
  const v1::ServerInfo primary = Must(Describe(fleet.config(), 0));
  EXPECT_EQ(primary.reign(), 1);
  EXPECT_THAT(primary.in_sync(), ElementsAre(0, 3));
}

}  // namespace
}  // namespace rowfleet
