// The nodes' plans, set side by side, for more nodes than a test can run.
#include "collective/plan.h"

#include <random>

#include "collective/request.h"
#include "collective/terms.h"
#include "tests/support/matchers.h"

namespace rowfleet::collective {
namespace {

Lineup RandomLineup(int nodes, std::mt19937& random) {
  v1::Lineup lineup;
  for (int index = 0; index < nodes; ++index) {
    v1::GroupNode& node = *lineup.add_nodes();
    node.add_peers(index);
    node.set_address("somewhere:1");
    node.set_bandwidth(random() % 4);
    node.set_chunk_bytes(4096);
  }
  return Lineup(lineup);
}

TEST(Plans, EachContributionCountsOnceAndEachResultReachesAll) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    const int nodes = 1 + static_cast<int>(random() % 40);
    const Lineup lineup = RandomLineup(nodes, random);
    v1::Terms terms;
    terms.set_kind(v1::Terms::KIND_ALL_REDUCE);
    terms.set_strategy(static_cast<v1::Terms::Strategy>(random() % v1::Terms::STRATEGY_SERVER));
    terms.set_fanout(1 + random() % 4);
    *terms.add_tensors() =
        DescribeView({nullptr, DType::kFloat32, {static_cast<int64_t>(random() % 40'000)}});
    SCOPED_TRACE(Cat(nodes, " nodes, ", terms.ShortDebugString()));
    const Flat flat(terms, lineup);
    std::map<int, std::map<int, Duty>> stretches;
    for (int node = 0; node < nodes; ++node) {
      const Plan plan = Must(MakePlan(terms, flat, lineup, node));
      for (const Duty& duty : plan.duties) stretches[duty.stretch][node] = duty;
    }
    int64_t covered = 0;
    for (const auto& stretch : stretches) {
      const std::map<int, Duty>& duties = stretch.second;
      std::vector<int> counted(nodes);
      std::vector<int> reached(nodes);
      const std::function<void(int)> gather = [&](int node) {
        for (const int input : duties.at(node).inputs) {
          if (input == node) {
            ++counted[node];
          } else {
            ASSERT_EQ(duties.at(input).parent, node);
            gather(input);
          }
        }
      };
      const std::function<void(int)> spread = [&](int node) {
        reached[node] += duties.at(node).keeps ? 1 : 0;
        for (const int next : duties.at(node).result_to) {
          ASSERT_EQ(duties.at(next).result_from, node);
          spread(next);
        }
      };
      for (const auto& [node, duty] : duties) {
        if (!duty.is_centre()) continue;
        gather(node);
        spread(node);
        for (const Chunk& chunk : duty.chunks) {
          EXPECT_EQ(std::exchange(covered, covered + chunk.elements), chunk.begin);
          EXPECT_LE(chunk.bytes(), 4096);
        }
      }
      EXPECT_THAT(counted, Each(1));
      EXPECT_THAT(reached, Each(1));
    }
    EXPECT_EQ(covered, flat.elements());
  }
}

TEST(Plans, ServersShareTheVectorByBandwidth) {
  std::mt19937 random(1);
  v1::Lineup proto = RandomLineup(2, random).proto();
  for (const double bandwidth : {1, 0, 3}) proto.add_server_bandwidths(bandwidth);
  const Lineup lineup(proto);
  v1::Terms terms;
  terms.set_kind(v1::Terms::KIND_ALL_REDUCE);
  terms.set_strategy(v1::Terms::STRATEGY_SERVER);
  *terms.add_tensors() = DescribeView({nullptr, DType::kFloat32, {60'000}});
  IdList starts;
  const Plan plan = Must(MakePlan(terms, Flat(terms, lineup), lineup, 0));
  for (const Errand& errand : plan.errands) starts.push_back(errand.chunks[0].begin);
  EXPECT_THAT(starts, ElementsAre(0, 10'000, 30'000));
}

}  // namespace
}  // namespace rowfleet::collective
