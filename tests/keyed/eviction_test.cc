// How keys leave a table, and what a table does that can take no more.
#include <future>

#include "tests/keyed/scenario.h"

namespace rowfleet {
namespace {

// In the smallest tables a single write exceeds a partition's share.
TEST(KeyedEviction, AgreesWithADictionary) {
  const TestFleet fleet({.partitions = 3, .flags = {ExamplePluginFlag()}});
  for (const Eviction evict : {Eviction::kLru, Eviction::kLfu}) {
    ExpectLikeADictionary(fleet.config(), {.capacity = 20, .evict = evict});
    ExpectLikeADictionary(fleet.config(), {.capacity = 151, .admit_after = 2, .evict = evict});
  }
}

// The server's order of eviction has several levels at this size.
TEST(KeyedEviction, IsExactInALargeTable) {
  constexpr int64_t kCapacity = kSanitized ? 3000 : 8000;
  const TestFleet fleet({.partitions = 1});
  const Client client = fleet.Connect();
  for (const Eviction evict : {Eviction::kLru, Eviction::kLfu}) {
    const TableSpec spec{.name = "t",
                         .shape = {0},
                         .push_handler = {"add"},
                         .keyed = KeyedOptions{.capacity = kCapacity, .evict = evict}};
    const Table table = Must(client.CreateTable(spec, IfExists::kReplace));
    DictionaryModel model(spec, 1);
    std::mt19937 random(1);
    for (int push = 0; push < 60; ++push) {
      IdList keys(random() % (kCapacity / 8));
      for (int64_t& key : keys) key = NthKey(random() % (2 * kCapacity));
      ASSERT_OK(table.Push(keys, Floats(keys.size(), 1)));
      model.Push(keys, Floats(keys.size(), 1));
    }
    const IdList all = NthKeys(2 * kCapacity);
    EXPECT_GT(model.evictions(), kCapacity / 2);
    EXPECT_TRUE(Must(table.Pull<float>(all)) == model.Pull(all, Missing::kZeros));
  }
}

// Every element of a row is its key. Each push has the steady keys, so they are never evicted.
void ExpectReadersUndisturbed(const TestFleet& fleet, const KeyedOptions& keyed) {
  constexpr int64_t kWidth = 24;
  constexpr int64_t kSteady = 100;
  constexpr int64_t kNew = 200;
  const Client writer = fleet.Connect();
  const Table table = Must(writer.CreateTable({.name = "t",
                                               .dtype = DType::kInt64,
                                               .shape = {0, kWidth},
                                               .initializer = Constant{7},
                                               .keyed = keyed},
                                              IfExists::kReplace));
  const auto keys_of = [](int64_t round) {
    IdList keys = NthKeys(kSteady, 1);
    for (const int64_t key : NthKeys(kNew, 1 + kSteady + round * kNew)) keys.push_back(key);
    return keys;
  };
  const auto rows_of = [](Ids keys) {
    IdList rows;
    for (const int64_t key : keys) rows.insert(rows.end(), kWidth, key);
    return rows;
  };
  ASSERT_OK(table.Push(keys_of(0), rows_of(keys_of(0))));
  std::atomic<int64_t> round = 1;
  std::atomic<bool> stop = false;
  const auto pull = [&](bool same_host) {
    const Client client = fleet.Connect({.same_host = same_host});
    const Table reader = Must(client.OpenTable("t")).WithMissing(Missing::kZeros);
    for (int turn = 0; turn < 3 || !stop; ++turn) {
      const IdList keys = keys_of(std::max<int64_t>(0, round - turn % 3));
      const IdList rows = Must(reader.Pull<int64_t>(keys));
      for (int64_t at = 0; at < std::ssize(keys); ++at) {
        const int64_t expected = at < kSteady || rows[at * kWidth] != 0 ? keys[at] : 0;
        ASSERT_EQ(std::count(&rows[at * kWidth], &rows[at * kWidth] + kWidth, expected), kWidth)
            << "key " << keys[at] << " at " << at << " reads as " << rows[at * kWidth];
      }
    }
  };
  const auto scan = [&] {
    const Client client = fleet.Connect();
    const Table reader = Must(client.OpenTable("t"));
    do {
      std::map<int64_t, int> visits;
      const auto visit = [&](Ids keys, const TensorView& rows) {
        for (const int64_t key : keys) ++visits[key];
        EXPECT_TRUE(std::ranges::equal(ElementsOf<int64_t>(rows), rows_of(keys)));
        return absl::OkStatus();
      };
      ASSERT_OK(reader.Scan(visit, {.piece_keys = keyed.capacity ? 64 : 4096, .with_rows = true}));
      for (const int64_t key : NthKeys(kSteady, 1)) ASSERT_EQ(visits[key], 1) << key;
    } while (!stop);
  };
  std::array readers = {std::async(std::launch::async, pull, false),
                        std::async(std::launch::async, pull, true),
                        std::async(std::launch::async, scan)};
  for (; round < (kSanitized ? 30 : 100); ++round) {
    const IdList keys = keys_of(round);
    EXPECT_OK(table.Push(keys, rows_of(keys)));
    if (round % 4 == 0) {
      EXPECT_OK(table.Erase(Ids(keys).last(kNew / 2)));
    }
  }
  stop = true;
  for (std::future<void>& reader : readers) reader.get();
}

TEST(KeyedEviction, AndGrowthNeverMisleadAPullOrAScan) {
  const TestFleet fleet;
  ExpectReadersUndisturbed(fleet, {});
  ExpectReadersUndisturbed(fleet, {.capacity = 500});
}

// However slow the machine is, a key cannot be older than the time since its push began.
TEST(KeyedExpiry, SparesRefreshedKeysEmptiesAnIdleTableAndOutlivesAPrimary) {
  constexpr Duration kAlmostTtl(490);
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect({.outage_timeout = kPatience});
  const Table table = Must(client.CreateTable(
      {.name = "t", .shape = {0}, .push_handler = {"add"}, .keyed = KeyedOptions{.ttl = 0.5}}));
  const IdList hot = {INT64_MIN};
  const IdList cold = Iota(1000);
  const Time began = Clock::now();
  ASSERT_OK(table.Push(cold, Floats(cold.size(), 1)));
  Time refreshed = began;
  float count = 0;
  ASSERT_TRUE(Eventually([&] {
    const Time before = std::exchange(refreshed, Clock::now());
    EXPECT_OK(table.Push(hot, Floats{1}));
    const float last = std::exchange(count, Must(table.Pull<float>(hot))[0]);
    EXPECT_TRUE(count == last + 1 || Clock::now() - before > kAlmostTtl);
    const Floats rows = Must(table.Pull<float>(cold));  // A pull is no use of a key.
    const int64_t left = std::ranges::count(rows, 1.0F);
    EXPECT_TRUE(left == std::ssize(cold) || Clock::now() - began > kAlmostTtl);
    return left == 0;
  }));
  EXPECT_OK(Verify(fleet.config()));

  ASSERT_TRUE(AwaitWhole(fleet.config()));
  ASSERT_OK(table.Push(cold, Floats(cold.size(), 1)));
  const int primary = PrimaryOf(fleet.config(), 0);
  fleet.Kill(primary);
  fleet.Start(primary);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  EXPECT_TRUE(Eventually([&] { return Must(table.Size()) == 0; }));
  EXPECT_OK(Verify(fleet.config()));
  const v1::Readings::Keys readings = KeyReadingsOf(fleet.config(), "t");
  EXPECT_GT(readings.expirations(), 2 * cold.size());
  EXPECT_EQ(readings.expirations(), readings.admissions());
}

TEST(KeyedMemory, WithNoRoomOnlyNewKeysAreRefused) {
  constexpr int64_t kWidth = 1024;
  constexpr int64_t kBatch = 128;
  TestFleet fleet({.partitions = 1, .flags = {"--max-memory=16M"}, .copies = 2});
  const Client client = fleet.Connect({.outage_timeout = kPatience});
  const Table table = Must(client.CreateTable(
      {.name = "t", .shape = {0, kWidth}, .push_handler = {"add"}, .keyed = KeyedOptions()}));
  const Floats ones(kBatch * kWidth, 1);
  const auto push = [&](int64_t first) { return table.Push(NthKeys(kBatch, first), ones); };
  // All the chunks of a step are accepted before any is applied.
  constexpr int64_t kInStep = 10 * kBatch;
  const Floats step_ones(kInStep * kWidth, 1);
  int64_t held = 0;
  while (held < 5000 && table.Push(NthKeys(kInStep, held), step_ones, {.step = held}).ok()) {
    held += kInStep;
  }
  while (held < 5000 && push(held).ok()) held += kBatch;
  EXPECT_THAT(held, AllOf(::testing::Gt(2000), ::testing::Le(4096)));

  // The second round is on the former backup, and its own backup has joined at the limit.
  for (int round = 0; round < 2; ++round) {
    EXPECT_ERROR(push(held), kResourceExhausted, "--max-memory");
    EXPECT_ERROR(table.Assign(NthKeys(kBatch, held), ones), kResourceExhausted, "\"t\"");
    EXPECT_EQ(Must(table.Size()), held);
    EXPECT_OK(push(0));
    EXPECT_THAT(Must(table.Pull<float>(NthKeys(1))), Each(2 + round));
    EXPECT_OK(Verify(fleet.config()));
    if (round > 0) break;
    ASSERT_TRUE(AwaitWhole(fleet.config()));
    const int primary = PrimaryOf(fleet.config(), 0);
    fleet.Kill(primary);
    fleet.Start(primary);
    ASSERT_TRUE(AwaitWhole(fleet.config()));
  }

  ASSERT_OK(table.Erase(NthKeys(kBatch)));
  EXPECT_OK(push(held));
  EXPECT_TRUE(Must(table.Pull<float>(NthKeys(kBatch, held))) == ones);
  EXPECT_OK(Verify(fleet.config()));

  // Deleting the table gives its memory back.
  ASSERT_OK(client.DeleteTable("t"));
  EXPECT_TRUE(
      Eventually([&] { return client.CreateTable({.name = "u", .shape = {3 << 20}}).ok(); }));
}

}  // namespace
}  // namespace rowfleet
