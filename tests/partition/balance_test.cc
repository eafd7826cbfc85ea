#include "rowfleet/balance.h"

#include <cmath>

#include "partition/seeded_random.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

using Bandwidths = std::vector<Bandwidth>;
constexpr Bandwidth kUnknown;

IdList PartsFor(int64_t size, const Bandwidths& bandwidths, int64_t min_size = 0) {
  return Must(BalanceParts(size, bandwidths, min_size)).parts;
}

TEST(Balancing, GivesTheKnownParts) {
  EXPECT_THAT(PartsFor(60, {.55, .44, .40}, 10), ElementsAre(41, 19, 0));
  EXPECT_THAT(PartsFor(60, {.32, .55, .44}, 10), ElementsAre(0, 40, 20));
  EXPECT_THAT(PartsFor(2, {.55, .20, .44}, 10), ElementsAre(1, 0, 1));
  EXPECT_THAT(PartsFor(1, {.55, .20, .44}, 10), ElementsAre(1, 0, 0));
  EXPECT_THAT(PartsFor(100, Bandwidths(2)), ElementsAre(50, 50));
  EXPECT_THAT(PartsFor(100, Bandwidths(5)), ElementsAre(20, 20, 20, 20, 20));
  EXPECT_THAT(PartsFor(100, {0, 0, 0, kUnknown, kUnknown}), ElementsAre(0, 0, 0, 50, 50));
  EXPECT_THAT(PartsFor(5, {1, 9}), ElementsAre(3, 2));
  EXPECT_THAT(PartsFor(0, {1, 2, 3}), ElementsAre(0, 0, 0));
  EXPECT_THAT(Must(BalanceParts(9, Bandwidths{1, kUnknown, 3, 0})).bandwidths,
              ElementsAre(1, 2, 3, 0));
}

TEST(Balancing, CostsNoMoreThanALinearProgramsAnswers) {
  const std::vector<std::pair<Bandwidths, IdList>> cases = {
      {{.25, .25, .25, .25}, {15, 15, 15, 15}},
      {{.3, .5, .9}, {0, 255, 769}},
      {{.44, .33, .22}, {42, 18, 0}},
      {{.55, .44, .40}, {35, 16, 9}},
      {{.3, .5, .9, .6}, {0, 169327, 602629, 276620}},
      {{0, .5, 0, .6}, {0, 428963, 0, 619613}}};
  for (const auto& [bandwidths, parts] : cases) {
    const Balance ours = Must(BalanceParts(std::reduce(parts.begin(), parts.end()), bandwidths));
    EXPECT_LE(ours.cost, AllReduceCost(parts, ours.bandwidths));
  }
  EXPECT_DOUBLE_EQ(AllReduceCost(IdList{0, 4, 6, 0}, std::vector{0., 2., 4., 5.}),
                   (10 + 2 * 4) / 2.0);
}

TEST(Balancing, PartsAlwaysSumToTheSize) {
  SeededRandom rng(1);
  for (int round = 0; round < 500; ++round) {
    const int64_t size = INT64_MAX >> rng.Below(64);
    Bandwidths bandwidths(1 + rng.Below(256));
    for (Bandwidth& bandwidth : bandwidths) {
      if (rng.Below(8) > 0) bandwidth = std::pow(10, 11 * rng.Fraction() * (round % 2) - 6);
      if (rng.Below(8) == 0 && &bandwidth != bandwidths.data()) bandwidth = 0;
    }
    const IdList parts = PartsFor(size, bandwidths, size >> rng.Below(16));
    EXPECT_EQ(std::accumulate(parts.begin(), parts.end(), int64_t{0}), size);
    for (size_t i = 0; i < parts.size(); ++i)
      ASSERT_TRUE(bandwidths[i] == 0 ? parts[i] == 0 : parts[i] >= 0);
  }
}

TEST(Balancing, BadFiguresAreRefused) {
  EXPECT_ERROR(BalanceParts(100, Bandwidths{0, 0, 0}), kInvalidArgument, "no peer");
  EXPECT_ERROR(BalanceParts(100, {}), kInvalidArgument, "no peer");
  EXPECT_ERROR(BalanceParts(100, Bandwidths{1, -1}), kInvalidArgument, "peer 1 is -1");
  EXPECT_ERROR(BalanceParts(100, Bandwidths{NAN}), kInvalidArgument, "peer 0 is nan");
  EXPECT_ERROR(BalanceParts(-1, Bandwidths{1}), kInvalidArgument, "size -1");
}

}  // namespace
}  // namespace rowfleet
