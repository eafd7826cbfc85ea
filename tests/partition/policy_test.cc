#include "rowfleet/policy.h"

#include <random>

#include "partition/router.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

IdList Counts(const Policy& policy) {
  IdList counts(policy.partitions());
  for (int p = 0; p < policy.partitions(); ++p) counts[p] = policy.RowsIn(p);
  return counts;
}

void ExpectPlacesEachIdOnce(const Policy& policy) {
  const IdList all = Iota(policy.rows());
  const auto split = Router(policy).Split(all);
  for (int p = 0; p < policy.partitions(); ++p) {
    const IdList ids = policy.IdsIn(p, 0, policy.RowsIn(p));
    ASSERT_TRUE(std::ranges::equal(ids, split[p]));
    for (int64_t row = 0; row < std::ssize(ids); ++row) {
      ASSERT_EQ(policy.Locate(ids[row]), (Policy::Place{p, row}));
    }
    const int64_t tail = std::ssize(ids) / 10;
    ASSERT_EQ(policy.IdsIn(p, std::ssize(ids) - tail, tail), IdList(ids.end() - tail, ids.end()));
  }
}

TEST(Policy, EveryKindPlacesEachIdOnce) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const int partitions = 1 + static_cast<int>(random() % 9);
    const int64_t rows = round == 0 ? 200'000 : static_cast<int64_t>(random() % 50);
    IdList counts(partitions);
    for (int64_t& count : counts) count = static_cast<int64_t>(random() % 3);
    std::vector<uint16_t> owners(rows);
    for (uint16_t& owner : owners) owner = random() % partitions;
    ExpectPlacesEachIdOnce(Must(Policy::Range(rows, partitions)));
    ExpectPlacesEachIdOnce(Must(Policy::Interleaved(rows, partitions)));
    ExpectPlacesEachIdOnce(Must(Policy::FromCounts("counts", counts)));
    ExpectPlacesEachIdOnce(Must(Policy::FromMap("map", owners, partitions)));
  }
}

TEST(Policy, RangesFollowTheirWeights) {
  EXPECT_THAT(Counts(Must(Policy::Range(10, 3))), ElementsAre(4, 3, 3));
  EXPECT_THAT(Counts(Must(Policy::Range(100, 3, std::vector{1.0, 0.0, 3.0}))),
              ElementsAre(25, 0, 75));
  EXPECT_EQ(Must(Policy::Range(INT64_MAX, 2, std::vector{1.0, 2.0})).rows(), INT64_MAX);
  EXPECT_ERROR(Policy::Range(10, 2, std::vector{1.0}), kInvalidArgument, "1 weights for 2");
  EXPECT_ERROR(Policy::Range(10, 2, std::vector{1.0, -1.0}), kInvalidArgument, "-1");
  EXPECT_ERROR(Policy::Range(10, 2, std::vector{0.0, 0.0}), kInvalidArgument, "sum to 0");
}

TEST(Policy, IdsAreSixtyFourBits) {
  EXPECT_EQ(Must(Policy::Range(10LL << 32, 2)).Locate((9LL << 32) + 1),
            (Policy::Place{1, (4LL << 32) + 1}));
  EXPECT_EQ(Must(Policy::Interleaved(10LL << 32, 2)).Locate((8LL << 32) + 1),
            (Policy::Place{1, 4LL << 32}));
}

// Checkpoints and stock clients depend on it.
TEST(Policy, HashesAsTablesProtoSays) {
  std::mt19937_64 random(1);
  IdList keys = {0, -1, INT64_MIN, INT64_MAX};
  while (keys.size() < 100) keys.push_back(static_cast<int64_t>(random()));
  for (const int partitions : {1, 2, 7, kMaxPartitions}) {
    const Policy policy = Must(Policy::Hashed(partitions));
    EXPECT_OK(policy.CheckIds(keys));
    for (const int64_t key : keys) {
      uint64_t z = static_cast<uint64_t>(key) + 0x9e3779b97f4a7c15U;
      z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
      z = (z ^ z >> 27) * 0x94d049bb133111ebU;
      z ^= z >> 31;
      ASSERT_EQ(policy.Locate(key).partition, (z >> 32) * partitions >> 32) << key;
    }
  }
  // SplitMix64's first output from 0 is 0xe220a8397b1dcdaf.
  EXPECT_EQ(Must(Policy::Hashed(256)).Locate(0).partition, 0xe2);
}

TEST(Policy, SpreadsPatternedKeysEvenly) {
  for (const int partitions : {2, 3, 8}) {
    const Policy policy = Must(Policy::Hashed(partitions));
    for (const int64_t stride : IdList{1, -1, partitions, int64_t{1} << 32, int64_t{1} << 48}) {
      IdList keys = Iota(2000 * partitions);
      for (int64_t& key : keys) key *= stride;
      for (const std::vector<Position>& share : Router(policy).Split(keys)) {
        EXPECT_NEAR(share.size(), 2000, 200) << partitions << " partitions, stride " << stride;
      }
    }
  }
}

}  // namespace
}  // namespace rowfleet
