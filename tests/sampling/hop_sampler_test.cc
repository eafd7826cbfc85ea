// Indexes and the draws from them, with no server.
#include "sampling/hop_sampler.h"

#include <map>
#include <random>
#include <set>

#include "sampling/graph_query.h"
#include "sampling/index_builder.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

// One partition of one type, in memory of its own.
class IndexedEdges {
 public:
  IndexedEdges(int64_t nodes, std::vector<TypedEdge> edges) : edges_(std::move(edges)) {
    schema_ = Must(GraphSchema::Of(
        std::vector{Must(Policy::FromCounts("node~_N", IdList{nodes})),
                    Must(Policy::FromCounts("edge~_N:_E:_N", IdList{std::ssize(edges_)}))}));
  }

  // Node 0 has `degree` edges, and edge i comes from node i.
  static IndexedEdges Star(int64_t degree) {
    std::vector<TypedEdge> edges(degree);
    for (int64_t id = 0; id < degree; ++id) edges[id] = {0, id, id, 0};
    return {degree, std::move(edges)};
  }

  absl::StatusOr<GraphIndex> Plain(bool outgoing = false) {
    RF_ASSIGN_OR_RETURN(
        IndexBuilder builder,
        IndexBuilder::Count(schema_, 0, outgoing,
                            [&](const EdgeBlockVisitor& visit) { return visit(edges_); }));
    const GraphIndex index = Allocate(builder.shapes());
    RF_RETURN_IF_ERROR(builder.Fill(index));
    return GraphIndex::Open(memory_.back());
  }

  template <typename T>
  absl::StatusOr<GraphIndex> Ordered(EdgeOrder order, const std::vector<T>& by_edge) {
    const auto read = [&](std::span<const int64_t> ids, std::byte* out) {
      for (size_t i = 0; i < ids.size(); ++i) reinterpret_cast<T*>(out)[i] = by_edge[ids[i]];
      return absl::OkStatus();
    };
    const std::vector<EdgeValues> values = {{read, DTypeOf<T>()}};
    const GraphIndex plain = Must(Plain());
    const GraphIndex index = Allocate(OrderedShapes(plain, order, values));
    RF_RETURN_IF_ERROR(FillOrdered(plain, values, index, absl::OkStatus));
    return index;
  }

 private:
  GraphIndex Allocate(std::span<const AdjacencyShape> shapes) {
    return GraphIndex::Create(shapes, memory_.emplace_back(GraphIndex::BytesFor(shapes)));
  }

  std::vector<TypedEdge> edges_;
  GraphSchema schema_;
  std::vector<std::vector<std::byte>> memory_;
};

// The ids of the edges, which are drawn `piece` at a time.
IdList DrawIds(const GraphIndex& index, const Hop& hop, int64_t piece = 1 << 20) {
  HopSampler sampler = Must(HopSampler::Begin(index.types()[0], hop));
  IdList ids;
  while (sampler.remaining() > 0) {
    std::vector<SampledEdge> edges(std::min(piece, sampler.remaining()));
    sampler.Draw(edges);
    for (const SampledEdge& edge : edges) ids.push_back(edge.id);
  }
  return ids;
}

// For each edge of node 0, how often it is drawn in one sample, on average.
std::vector<double> DrawRates(const GraphIndex& index, Hop hop, int samples) {
  const IdList node = {0};
  hop.nodes = node;
  std::vector<double> rates(index.edges());
  for (hop.seed = 0; hop.seed < samples; ++hop.seed) {
    const IdList ids = DrawIds(index, hop);
    EXPECT_EQ(ids.size(), hop.fanout);
    if (!hop.replace) {
      EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), hop.fanout);
    }
    for (const int64_t id : ids) rates[id] += 1.0 / samples;
  }
  return rates;
}

auto NearAll(const std::vector<double>& wanted, double error) {
  return ::testing::Pointwise(::testing::DoubleNear(error), wanted);
}

TEST(GraphIndexes, HaveEveryEdgeOfRandomGraphsWhateverTheWidthOfTheirNumbers) {
  std::mt19937_64 random(1);
  for (const int64_t nodes : {1, 255, 256, 257, 65537}) {
    for (const int64_t count : {0, 1, 255, 256, 257, 65536}) {
      std::vector<TypedEdge> edges(count);
      for (int64_t id = 0; id < count; ++id)
        edges[id] = {0, id, nodes - 1 - id % std::min<int64_t>(nodes, 9),
                     static_cast<int64_t>(random() % nodes)};
      IndexedEdges graph(nodes, edges);
      const IdList all = Iota(nodes);
      for (const bool outgoing : {false, true}) {
        IdList wanted = Iota(count);
        std::ranges::stable_sort(
            wanted, {}, [&](int64_t id) { return outgoing ? edges[id].source : edges[id].target; });
        EXPECT_EQ(DrawIds(Must(graph.Plain(outgoing)), {.nodes = all}, 100), wanted);
      }
      v1::GraphRequest request;
      request.set_query(v1::GraphRequest::QUERY_ENDS);
      const IdList ends = Must(AnswerGraphQuery(Must(graph.Plain()), request, Iota(count))).head;
      IdList wanted;
      for (const TypedEdge& edge : edges) wanted.insert(wanted.end(), {edge.source, edge.target});
      EXPECT_EQ(ends, wanted);
    }
  }
}

TEST(GraphIndexes, TakeAtMostTwelveBytesForAnEdgeWhileIdsFitInFour) {
  constexpr int64_t kMany = (int64_t{1} << 32) - 1;
  const AdjacencyShape shape{{0, 0}, kMany, {0, kMany}, kMany, EdgeOrder::kNone, 1};
  EXPECT_LT(GraphIndex::BytesFor({&shape, 1}), 12 * kMany + 1000);
}

TEST(GraphIndexes, RefuseFilesThatRepeatAnEdgeAndWeightsThatAreNoProbabilities) {
  EXPECT_ERROR(IndexedEdges(2, {{0, 0, 0, 1}, {0, 0, 1, 0}}).Plain(), kInvalidArgument,
               "lack edge 1");
  for (const double bad : {-1.0, std::nan(""), HUGE_VAL}) {
    EXPECT_ERROR(IndexedEdges::Star(3).Ordered<double>(EdgeOrder::kWeight, {1, 1, bad}),
                 kInvalidArgument, "edge 2 has the weight");
  }
}

TEST(HopSampling, IsUniform) {
  for (const auto& [degree, fanout] : {std::pair(10, 3), {100, 70}}) {
    IndexedEdges star = IndexedEdges::Star(degree);
    const GraphIndex index = Must(star.Plain());
    const std::vector<double> even(degree, 1.0 * fanout / degree);
    EXPECT_THAT(DrawRates(index, {.fanout = fanout}, 4000), NearAll(even, 0.03));
    EXPECT_THAT(DrawRates(index, {.fanout = fanout, .replace = true}, 4000), NearAll(even, 0.05));
  }
}

TEST(HopSampling, ByWeightAgreesWithDrawingOneEdgeAfterAnother) {
  // The larger fanout takes the other of the two methods.
  for (const int fanout : {3, 30}) {
    std::vector<double> weights(40);
    for (size_t id = 0; id < weights.size(); ++id) weights[id] = 1.0 * (id * 7 % 10) * (id % 3 + 1);
    IndexedEdges star = IndexedEdges::Star(std::ssize(weights));
    const GraphIndex index = Must(star.Ordered(EdgeOrder::kWeight, weights));
    constexpr int kSamples = 4000;
    for (const bool replace : {false, true}) {
      std::mt19937_64 random(2);
      std::vector<double> wanted(weights.size());
      for (int sample = 0; sample < kSamples; ++sample) {
        std::vector<double> left = weights;
        for (int i = 0; i < fanout; ++i) {
          const int id = std::discrete_distribution<int>(left.begin(), left.end())(random);
          wanted[id] += 1.0 / kSamples;
          if (!replace) left[id] = 0;
        }
      }
      const std::vector<double> rates =
          DrawRates(index, {.fanout = fanout, .replace = replace}, kSamples);
      EXPECT_THAT(rates, NearAll(wanted, replace && fanout == 30 ? 0.1 : 0.04));
      EXPECT_EQ(rates[10], 0);
    }
  }
}

TEST(HopSampling, ByWeightKeepsTheRatiosOfTinyWeightsBesideHugeOnes) {
  IndexedEdges star = IndexedEdges::Star(4);
  const GraphIndex index =
      Must(star.Ordered<double>(EdgeOrder::kWeight, {1.7e308, 1e50, 1.7e308, 3e50}));
  EXPECT_THAT(DrawRates(index, {.fanout = 3}, 4000), NearAll({1, 0.25, 1, 0.75}, 0.03));
}

TEST(HopSampling, ByTimeTakesNothingLaterThanTheNodesTime) {
  IndexedEdges star = IndexedEdges::Star(6);
  const GraphIndex index = Must(star.Ordered<int32_t>(EdgeOrder::kTime, {50, -7, 20, 30, 20, 40}));
  const IdList nodes = {0, 0, 0};
  const IdList times = {20, -8, 45};
  EXPECT_THAT(DrawIds(index, {.nodes = nodes, .times = times}),
              ElementsAre(1, 2, 4, 1, 2, 4, 3, 5));
  EXPECT_THAT(DrawIds(index, {.nodes = nodes, .times = times, .fanout = 2, .latest = true}),
              ElementsAre(2, 4, 3, 5));
  EXPECT_THAT(DrawRates(index, {.times = times, .fanout = 1}, 4000),
              NearAll({0, 1.0 / 3, 1.0 / 3, 0, 1.0 / 3, 0}, 0.03));
}

TEST(HopSampling, GivesANodeTheSameEdgesInAnyCompanyAndEachSubgraphItsOwn) {
  std::vector<TypedEdge> edges(3000);
  for (int64_t id = 0; id < 3000; ++id) edges[id] = {0, id, id % 7, id % 3};
  IndexedEdges graph(7, edges);
  const GraphIndex index = Must(graph.Plain());
  const IdList together = DrawIds(index, {.nodes = IdList{2, 5, 1}, .fanout = 9, .seed = 4}, 2);
  EXPECT_EQ(IdList(together.begin() + 9, together.end()),
            DrawIds(index, {.nodes = IdList{1}, .fanout = 9, .seed = 4}));
  const IdList twice = DrawIds(index, {.nodes = IdList{1, 1}, .subgraphs = Iota(2), .fanout = 1});
  EXPECT_NE(twice[0], twice[1]);
}

}  // namespace
}  // namespace rowfleet
