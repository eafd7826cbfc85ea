// Many writers, and readers beside them.
#include <set>
#include <thread>

#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

TEST(Concurrency, FourProcessesThatAddToTheSameRowsLoseNothing) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable(
      {.name = "sums", .dtype = DType::kInt64, .shape = {64, 16}, .push_handler = {"add"}}));
  std::vector<std::unique_ptr<Program>> adders(4);
  for (int rank = 0; rank < 4; ++rank) adders[rank] = fleet.StartActor("add", rank, 4);
  for (const auto& adder : adders)
    EXPECT_EQ(adder->Wait(), 0) << adder->output() << adder->errors();
  EXPECT_THAT(Must(table.Pull<int64_t>(Iota(64))), Each(200 * (1 + 2 + 3 + 4)));
}

TEST(Concurrency, ThreadsShareOneClient) {
  const TestFleet fleet;
  const Client client = fleet.Connect({.chunk_bytes = 256});
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {50, 4}, .push_handler = {"add"}}));
  const IdList ids = Iota(50);
  const Floats ones(200, 1);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 1; round <= 50; ++round) {
        const Future pushed = table.PushAsync(ids, ones);
        EXPECT_OK(table.Push(ids, ones));
        EXPECT_OK(pushed.Wait());
        EXPECT_GE(std::ranges::min(Must(table.Pull<float>(ids))), 2 * round);
      }
    });
  }
  threads.clear();
  EXPECT_THAT(Must(table.Pull<float>(ids)), Each(400));
}

class TornRows : public ::testing::TestWithParam<std::tuple<Path, int64_t>> {};

TEST_P(TornRows, AreNeverSeen) {
  const auto [path, width] = GetParam();
  const TestFleet fleet({.partitions = 1});
  const Client client =
      fleet.Connect({.same_host = path == Path::kSameHost, .chunk_bytes = 64 << 10});
  const Table table = Must(client.CreateTable(
      {.name = "rows", .dtype = DType::kInt32, .shape = {4, width}, .push_handler = {"add"}}));
  const std::unique_ptr<Program> writer = fleet.StartActor("churn", 0, 1);
  const IdList ids = Iota(4);
  std::vector<int32_t> rows(4 * width);
  constexpr size_t kVersions = kSanitized ? 30 : 300;
  std::set<int32_t> versions;
  for (const Time deadline = After(kPatience); versions.size() < kVersions;) {
    ASSERT_LT(Clock::now(), deadline) << writer->output();
    ASSERT_OK(table.Pull(ids, rows));
    for (auto row = rows.begin(); row != rows.end(); row += width) {
      ASSERT_TRUE(std::equal(row, row + width - 1, row + 1)) << "a row is torn";
    }
    versions.insert(rows[0]);
  }
  const int mapped = path == Path::kSameHost ? 1 : 0;
  EXPECT_TRUE(Eventually([&] { return table.Pull(ids, rows).ok() && MappedShards() == mapped; }));
}

// The wider rows take several replies each.
INSTANTIATE_TEST_SUITE_P(Paths, TornRows,
                         ::testing::Combine(::testing::Values(Path::kNetwork, Path::kSameHost),
                                            ::testing::Values(4000, 40'000)));

TEST(Concurrency, AFailureThatNobodyWaitedForIsReportedOnce) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {4}}));
  const Floats one = {1};
  EXPECT_ERROR(table.PushAsync(IdList{4}, one).Wait(), kOutOfRange, "id 4");
  EXPECT_OK(client.Flush());
  ASSERT_OK(client.DeleteTable("t"));
  const Future dropped = table.PushAsync(IdList{0}, one);
  EXPECT_ERROR(client.Barrier(), kNotFound, "before the barrier: push to \"t\"");
  EXPECT_TRUE(dropped.IsDone());
  EXPECT_OK(client.Barrier());
}

}  // namespace
}  // namespace rowfleet
