#include "kernels/nearest.h"

#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "tests/kernels/conformance.h"

namespace rowfleet {
namespace {

constexpr std::array kAllNearestMetrics = {NearestMetric::kDot, NearestMetric::kCosine,
                                           NearestMetric::kL2};

// A table and some queries. Row i has the id i, unless `ids` says otherwise.
struct SearchCase {
  // The best rows of each query, one query after another.
  std::vector<Neighbor> Run(size_t k, size_t piece_rows = 16, int threads = 1) const {
    NearestSearch search({metric, dtype, width, k}, Encode(ExactDType(dtype), queries));
    const Bytes stored = Encode(dtype, rows);
    const size_t row_bytes = width * SizeOf(dtype);
    const IdList all_ids = ids.empty() ? Iota(rows.size() / width) : ids;
    ThreadPool(threads).Run(threads, [&](int task) {
      NearestSearch::Piece piece = search.MakePiece(piece_rows);
      for (size_t at = task * piece_rows; at < all_ids.size(); at += threads * piece_rows) {
        const size_t count = std::min(piece_rows, all_ids.size() - at);
        std::memcpy(piece.rows(), &stored[at * row_bytes], count * row_bytes);
        search.Add(piece, std::span(all_ids).subspan(at, count));
      }
    });
    std::vector<Neighbor> found;
    for (size_t query = 0; query < search.queries(); ++query) {
      std::ranges::copy(search.Take(query), std::back_inserter(found));
    }
    return found;
  }

  double PlainScore(size_t query, size_t row) const {
    double dot = 0, query_squares = 0, row_squares = 0, distance = 0;
    for (size_t i = 0; i < width; ++i) {
      const double q = queries[query * width + i], r = rows[row * width + i];
      dot += q * r;
      query_squares += q * q;
      row_squares += r * r;
      distance += (q - r) * (q - r);
    }
    if (metric == NearestMetric::kL2) return std::sqrt(distance);
    return metric == NearestMetric::kDot ? dot : dot / std::sqrt(query_squares * row_squares);
  }

  NearestMetric metric;
  DType dtype;
  size_t width;
  Doubles rows;
  Doubles queries;
  IdList ids = {};
};

IdList NeighborIds(const std::vector<Neighbor>& found) {
  IdList ids(found.size());
  for (size_t i = 0; i < found.size(); ++i) ids[i] = found[i].id;
  return ids;
}

IdList NeighborBits(const std::vector<Neighbor>& found) {
  IdList bits = NeighborIds(found);
  for (const Neighbor& neighbor : found) bits.push_back(std::bit_cast<int64_t>(neighbor.score));
  return bits;
}

TEST(NearestKernel, GivesTheFirstKOfAllRowsInOrderOfTheirScores) {
  constexpr size_t kRows = 45, kQueries = 34, kBest = 4;
  std::mt19937_64 random(1);
  for (const DType dtype : kFloatingDTypes) {
    for (const NearestMetric metric : kAllNearestMetrics) {
      for (const size_t width : {1, 7, 16, 43}) {
        SCOPED_TRACE(Cat(NameOf(dtype), ", metric ", static_cast<int>(metric), ", width ", width));
        const SearchCase search{metric, dtype, width, RandomNumbers(dtype, kRows * width, random),
                                RandomNumbers(dtype, kQueries * width, random)};
        const std::vector<Neighbor> all = search.Run(kRows + 1);
        ASSERT_EQ(all.size(), kQueries * kRows);
        const double sign = metric == NearestMetric::kL2 ? 1 : -1;
        std::vector<Neighbor> best;
        for (size_t i = 0; i < all.size(); ++i) {
          ASSERT_NEAR(all[i].score, search.PlainScore(i / kRows, all[i].id),
                      dtype == DType::kFloat64 ? 1e-12 : 1e-4);
          if (i % kRows < kBest) best.push_back(all[i]);
          if (i % kRows == 0) continue;
          ASSERT_LT(std::pair(sign * all[i - 1].score, all[i - 1].id),
                    std::pair(sign * all[i].score, all[i].id));
        }
        EXPECT_EQ(NeighborBits(search.Run(kBest)), NeighborBits(best));
      }
    }
  }
}

TEST(NearestKernel, GivesTheSameBitsWithAnyPiecesThreadsAndInstructionSet) {
#ifdef HWY_COMPILE_ONLY_STATIC
  const std::vector<int64_t> targets = {0};
#else
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
#endif
  std::mt19937_64 random(2);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const NearestMetric metric : kAllNearestMetrics) {
      for (const size_t width : {3, 32, 45}) {
        SearchCase search{metric, dtype, width, RandomNumbers(dtype, 50 * width, random),
                          RandomNumbers(dtype, 3 * width, random)};
        std::ranges::copy(Decode(dtype, RandomBits(20 * width * SizeOf(dtype), random)),
                          search.rows.begin());
        search.rows[21 * width] = NAN;
        search.rows[23 * width] = INFINITY;
        for (const size_t k : {5, 50}) {
          const IdList expected = NeighborBits(search.Run(k, 1));
          for (const int64_t target : targets) {
            hwy::SetSupportedTargetsForTest(target);
            EXPECT_EQ(NeighborBits(search.Run(k, 19, 3)), expected) << target << " " << width;
            hwy::SetSupportedTargetsForTest(0);
          }
        }
      }
    }
  }
}

TEST(NearestKernel, RanksEqualRowsByIdAndNanLast) {
  SearchCase search{NearestMetric::kDot, DType::kFloat32, 1, {NAN, 2, NAN, -INFINITY, 2, 2}, {1},
                    {1, 9, 0, 5, 8, -7}};
  EXPECT_THAT(NeighborIds(search.Run(6)), ElementsAre(-7, 8, 9, 5, 0, 1));
  EXPECT_THAT(NeighborIds(search.Run(1, 1)), ElementsAre(-7));
  search.metric = NearestMetric::kL2;
  EXPECT_THAT(NeighborIds(search.Run(5, 1)), ElementsAre(-7, 8, 9, 5, 0));
}

TEST(NearestKernel, AnIdThatIsSeenAgainTakesOnePlace) {
  const SearchCase search{NearestMetric::kDot, DType::kFloat32, 1, {7, 9, 8, 9, 1}, {1},
                          {4, 4, 4, 4, 6}};
  EXPECT_EQ(NeighborBits(search.Run(2, 1)), NeighborBits({{4, 9}, {6, 1}}));
}

TEST(NearestKernel, TheDistanceOfCloseVectorsKeepsItsPrecision) {
  const SearchCase search{
      NearestMetric::kL2, DType::kFloat32, 2, {4096, 4096 + 0x1p-10, 4096, 4096}, {4096, 4096}};
  EXPECT_EQ(NeighborBits(search.Run(2)), NeighborBits({{1, 0}, {0, 0x1p-10}}));
}

TEST(NearestKernel, TheCosineIgnoresLengthsAndIsZeroForZeros) {
  for (const auto& [dtype, big] :
       {std::pair(DType::kFloat32, 0x1p125), {DType::kFloat64, 0x1p1021}}) {
    const SearchCase search{NearestMetric::kCosine,
                            dtype,
                            2,
                            {3 * big, 4 * big, 4 / big, 3 / big, 0, 0, -2, 0},
                            {big, 0, 1 / big, 0, 0, 0}};
    const std::vector<Neighbor> found = search.Run(4);
    EXPECT_THAT(NeighborIds(found), ElementsAre(1, 0, 2, 3, 1, 0, 2, 3, 0, 1, 2, 3));
    const Doubles expected = {0.8, 0.6, 0, -1, 0.8, 0.6, 0, -1, 0, 0, 0, 0};
    for (size_t i = 0; i < found.size(); ++i) EXPECT_NEAR(found[i].score, expected[i], 1e-7);
  }
}

}  // namespace
}  // namespace rowfleet
