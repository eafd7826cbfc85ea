// The nodes' plans, set side by side, for more nodes than a test can run.
#include "collective/plan.h"

#include <deque>
#include <random>

#include "collective/request.h"
#include "collective/terms.h"
#include "collective/window.h"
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

// The window after many receipts, on a link that takes `each` for a chunk.
size_t SettledWindow(Duration round_trip, Duration each) {
  Window window;
  std::deque<std::tuple<Duration, Duration, size_t>> on_their_way;
  Duration now(0);
  Duration link_free(0);
  for (int receipts = 0; receipts < 1000; ++receipts) {
    while (on_their_way.size() < window.chunks()) {
      link_free = std::max(link_free, now) + each;
      on_their_way.emplace_back(now, link_free + round_trip, on_their_way.size() + 1);
    }
    const auto [sent, receipted, count] = on_their_way.front();
    now = receipted;
    window.Record(now - sent, count);
    on_their_way.pop_front();
  }
  return window.chunks();
}

TEST(Windows, FillAFarLinkAndStaySmallOnANearOne) {
  EXPECT_EQ(SettledWindow(Duration(0), Duration(3)), Window::kLeast);
  EXPECT_NEAR(SettledWindow(Duration(45), Duration(3)), 32, 1);
  EXPECT_EQ(SettledWindow(Duration(300), Duration(3)), Window::kMost);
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
