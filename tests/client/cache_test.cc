// Read-only tables, and the client's cache of rows.
#include <random>

#include "client/operation/row_cache.h"
#include "rowfleet/batch.h"
#include "tests/collective/team.h"

namespace rowfleet {
namespace {

constexpr size_t kCachedRowBytes = sizeof(float) + RowCache::kOverheadBytes;
constexpr Duration kForEver = std::chrono::hours(1);

class Cache : public ::testing::Test {
 protected:
  // Each row holds its id.
  Table MakeTable(int64_t rows) const {
    Table table = Must(client_.CreateTable({.name = "t", .shape = {rows}, .push_handler = {"add"}},
                                           IfExists::kReplace));
    const IdList ids = Iota(rows);
    EXPECT_OK(table.Assign(ids, Floats(ids.begin(), ids.end())));
    return table;
  }

  const TempDir folder_;
  const TestFleet fleet_{{.flags = {"--checkpoint-dir", folder_.Path("")}}};
  const Client client_ = fleet_.Connect({.same_host = false});
  const Client other_ = fleet_.Connect();
};

TEST_F(Cache, AReadOnlyTableRefusesEveryChangeAlsoOnceRestored) {
  ASSERT_OK(MakeTable(4).MakeReadOnly());
  const Table keyed = Must(client_.CreateTable({.name = "k", .shape = {0}, .keyed = {{}}}));
  ASSERT_OK(keyed.Assign(Iota(1), Floats{1}));
  ASSERT_OK(keyed.MakeReadOnly());
  EXPECT_ERROR(keyed.Erase(Iota(1)), kFailedPrecondition, "read-only");
  ASSERT_OK(client_.SaveCheckpoint());
  ASSERT_OK(client_.RestoreCheckpoint());

  const Table table = Must(other_.OpenTable("t"));
  EXPECT_OK(table.MakeReadOnly());
  EXPECT_ERROR(table.Push(Iota(1), Floats{1}), kFailedPrecondition, "read-only");
  EXPECT_ERROR(table.Push(Iota(1), Floats{1}, {.step = 1}), kFailedPrecondition, "read-only");
  EXPECT_ERROR(table.Assign(Iota(1), Floats{1}), kFailedPrecondition, "read-only");
  EXPECT_ERROR(table.SetPushHandler({"add"}), kFailedPrecondition, "read-only");
  EXPECT_ERROR(table.SetPullHandler({"float16"}), kFailedPrecondition, "read-only");
  EXPECT_THAT(Must(table.Pull<float>(Iota(4))), ElementsAre(0, 1, 2, 3));

  const Table expiring =
      Must(client_.CreateTable({.name = "e", .shape = {0}, .keyed = {{.ttl = 60}}}));
  EXPECT_ERROR(expiring.MakeReadOnly(), kInvalidArgument, "expire");
}

TEST_F(Cache, OfAReadOnlyTableIsExactAndBoundedAndKeepsThePopularRows) {
  const Table table = MakeTable(2000);
  EXPECT_ERROR(table.SetCache({1 << 20}), kFailedPrecondition, "make the table read-only");
  ASSERT_OK(table.MakeReadOnly());
  EXPECT_ERROR(table.SetCache({1}), kInvalidArgument, "a row takes");
  ASSERT_OK(table.SetCache({200 * kCachedRowBytes}));
  SideBySide(3, [&](int seed) {
    const Table own = Must(client_.OpenTable("t"));
    std::mt19937_64 random(seed);
    IdList ids(100);
    Floats rows(ids.size());
    for (int call = 0; call < 100; ++call) {
      for (int64_t& id : ids)
        id = static_cast<int64_t>(random() % 4 == 0 ? random() % 2000 : random() % 100 * 20);
      ASSERT_OK(call % 2 == 0 ? own.Pull(ids, rows) : own.ReadAsync(ids, rows).Wait());
      ASSERT_EQ(rows, Floats(ids.begin(), ids.end()));
    }
  });
  const CacheStats stats = table.cache_stats();
  EXPECT_EQ(stats.rows, 200);
  EXPECT_EQ(stats.hits + stats.misses, 30'000);
  EXPECT_GT(stats.hits, 21'000);
  ASSERT_OK(table.SetCache({}));
  EXPECT_EQ(table.cache_stats().capacity, 0);
}

TEST_F(Cache, SeesOthersWritesAfterItsStalenessOrABarrier) {
  const Table table = MakeTable(2);
  const Table others = Must(other_.OpenTable("t"));
  const auto second_row = [&] { return Must(table.Pull<float>(IdList{1, 1}))[1]; };
  ASSERT_OK(table.SetCache({1 << 20, kForEver}));
  EXPECT_EQ(second_row(), 1);
  ASSERT_OK(others.Push(IdList{1}, Floats{1}));
  EXPECT_EQ(second_row(), 1);
  ASSERT_OK(client_.Barrier());
  EXPECT_EQ(second_row(), 2);

  ASSERT_OK(table.SetCache({1 << 20, Duration(20)}));
  EXPECT_EQ(second_row(), 2);
  ASSERT_OK(others.Push(IdList{1}, Floats{1}));
  const Time stale = After(Duration(20));
  ASSERT_TRUE(Eventually([&] { return Clock::now() > stale; }));
  EXPECT_EQ(second_row(), 3);
}

TEST_F(Cache, AlwaysSeesTheClientsOwnWrites) {
  constexpr int kWriters = 3;
  const Table table = MakeTable(kWriters);
  ASSERT_OK(table.SetCache({1 << 20, kForEver}));
  SideBySide(kWriters, [&](int own) {
    const IdList all = Iota(kWriters);
    const IdList id = {own};
    const Floats one = {1};
    Floats rows(kWriters);
    for (int push = 1; push <= 150; ++push) {
      if (push % 3 == 0) {
        Batch batch;
        ASSERT_OK(client_.Run(batch.Push(table, id, one).Pull(table, all, rows)));
      } else {
        const Future pushed = table.PushAsync(id, one);
        ASSERT_OK(push % 3 == 1 ? table.Pull(all, rows) : table.PullAsync(all, rows).Wait());
      }
      ASSERT_EQ(rows[own], own + push);
      ASSERT_EQ(Must(table.Pull<float>(all))[own], own + push);
    }
  });
  for (int pull = 0; pull < 2; ++pull) ASSERT_OK(table.Pull<float>(IdList{0, 0}));
  EXPECT_GT(table.cache_stats().hits, 0);
  ASSERT_OK(table.SetPullHandler({"value = 0 * row"}));
  EXPECT_THAT(Must(table.Pull<float>(IdList{0, 0})), Each(0));
}

TEST_F(Cache, EndsWithItsTable) {
  const Table table = MakeTable(2);
  ASSERT_OK(table.MakeReadOnly());
  ASSERT_OK(table.SetCache({1 << 20}));
  ASSERT_OK(table.Pull<float>(Iota(2)));
  ASSERT_OK(other_.CreateTable({.name = "t", .shape = {2}}, IfExists::kReplace));
  EXPECT_TRUE(Eventually([&] { return absl::IsNotFound(table.Pull<float>(Iota(2)).status()); }));
  EXPECT_THAT(Must(Must(client_.OpenTable("t")).Pull<float>(Iota(2))), Each(0));
  EXPECT_EQ(table.cache_stats().capacity, 0);
}

}  // namespace
}  // namespace rowfleet
