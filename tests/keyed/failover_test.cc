// Keyed tables with backups, while servers are killed and rejoin.
#include <future>

#include "tests/keyed/scenario.h"

namespace rowfleet {
namespace {

// Each table takes several pieces of a snapshot, and is written all the while. The backup is killed
// first, so each later primary is a copy that joined beside those writes.
TEST(KeyedFailover, TablesThatGrowAndEvictAgreeWithADictionaryThroughKills) {
  constexpr int64_t kKeys = kSanitized ? 2500 : 4000;  // Of 2 KiB, with their state.
  TestFleet fleet({.partitions = 1, .flags = {ExamplePluginFlag()}, .copies = 2});
  TableSpec spec{.name = "growing",
                 .shape = {0, 256},
                 .initializer = Uniform{.seed = 1},
                 .push_handler = {"adagrad"},
                 .keyed = KeyedOptions()};
  DictionaryScenario growing(fleet.config(), spec, 1);
  spec.name = "full";
  spec.keyed = KeyedOptions{.capacity = kKeys, .admit_after = 2, .evict = Eviction::kLfu};
  DictionaryScenario full(fleet.config(), spec, 2);
  growing.Fill(kKeys);
  full.Fill(kKeys);

  std::atomic<int64_t> steps = 0;
  std::atomic<bool> stop = false;
  auto calls = std::async(std::launch::async, [&] {
    for (; !stop && !HasFailure(); ++steps) {
      growing.Step(2 * kKeys + steps);
      full.Step(2 * kKeys);
    }
  });
  const auto go_on = [&] {
    const int64_t wanted = steps + 20;
    return Eventually([&] { return steps >= wanted || HasFailure(); });
  };
  for (int kill = 0; kill < (kSanitized ? 2 : 3) && !HasFailure(); ++kill) {
    EXPECT_TRUE(go_on() && AwaitWhole(fleet.config()));
    const int primary = PrimaryOf(fleet.config(), 0);
    const int victim = kill == 0 ? 1 - primary : primary;
    fleet.Kill(victim);
    EXPECT_TRUE(go_on());
    fleet.Start(victim);
    EXPECT_TRUE(AwaitWhole(fleet.config()));
    EXPECT_OK(Verify(fleet.config())) << "after kill " << kill;
  }
  stop = true;
  calls.get();
  growing.CheckAll();
  full.CheckAll();
  EXPECT_GT(growing.model().records().size(), kKeys);
  EXPECT_GT(full.model().evictions(), 0);
  EXPECT_OK(Verify(fleet.config()));
}

TEST(KeyedFailover, BackupsFollowEveryHandlerAndChangeOfHandler) {
  const TestFleet fleet({.flags = {ExamplePluginFlag()}, .copies = 2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  ExpectLikeADictionary(fleet.config(), {.capacity = 101, .admit_after = 2, .ttl = 1e6});
  EXPECT_OK(Verify(fleet.config()));
}

TEST(KeyedFailover, AJoinerGetsEmptyTablesWaitingKeysAndAHalfCollectedStep) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  ClientOptions options = Member(0, 2);
  options.outage_timeout = kPatience;
  const Client first = fleet.Connect(options);
  options.rank = 1;
  const Client second = fleet.Connect(options);
  const Table empty = Must(first.CreateTable({.name = "e", .shape = {0}, .keyed = KeyedOptions()}));
  const Table table = Must(first.CreateTable({.name = "t",
                                              .shape = {0},
                                              .push_handler = {"add"},
                                              .keyed = KeyedOptions{.admit_after = 2}}));
  ASSERT_OK(table.Push(NthKeys(2), Floats{100, 100}));
  const Floats ones(4, 1);
  const Future half = table.PushAsync(NthKeys(4), ones, {.step = 1});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  for (const int id : {1, 0}) {
    fleet.Kill(id);
    fleet.Start(id);
    ASSERT_TRUE(AwaitWhole(fleet.config()));
  }
  EXPECT_OK(Must(second.OpenTable("t")).Push(NthKeys(4), Floats(4, 2), {.step = 1}));
  EXPECT_OK(half.Wait());
  EXPECT_THAT(Must(table.Pull<float>(NthKeys(4))), ElementsAre(3, 3, 0, 0));
  EXPECT_OK(empty.Push(NthKeys(4), ones));
  EXPECT_EQ(Must(empty.Size()), 4);
  EXPECT_OK(Verify(fleet.config()));
}

}  // namespace
}  // namespace rowfleet
