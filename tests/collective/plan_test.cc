// Checks that the nodes' plans fit together, for more nodes than a test can run.
#include "collective/plan.h"

#include <deque>
#include <random>

#include "collective/collective_call.h"
#include "collective/round_signature.h"
#include "collective/send_window.h"
#include "tests/support/matchers.h"

namespace rowfleet::collective {
namespace {

GroupInfo RandomGroup(int nodes, std::mt19937& random) {
  v1::Lineup proto;
  for (int index = 0; index < nodes; ++index) {
    v1::GroupNode& node = *proto.add_nodes();
    node.add_peers(index);
    node.set_address("somewhere:1");
    node.set_bandwidth(random() % 4);
    node.set_chunk_bytes(4096);
  }
  return GroupInfo(proto);
}

// Returns the send window after many acks, on a link that takes `each` to carry a chunk.
size_t SettledWindow(Duration round_trip, Duration each) {
  SendWindow window;
  std::deque<std::tuple<Duration, Duration, size_t>> in_flight;
  Duration now(0);
  Duration link_free(0);
  for (int acks = 0; acks < 1000; ++acks) {
    while (in_flight.size() < window.chunks()) {
      link_free = std::max(link_free, now) + each;
      in_flight.emplace_back(now, link_free + round_trip, in_flight.size() + 1);
    }
    const auto [sent, acked, count] = in_flight.front();
    now = acked;
    window.Record(now - sent, count);
    in_flight.pop_front();
  }
  return window.chunks();
}

TEST(Windows, FillAFarLinkAndStaySmallOnANearOne) {
  EXPECT_EQ(SettledWindow(Duration(0), Duration(3)), SendWindow::kMinChunks);
  EXPECT_NEAR(SettledWindow(Duration(45), Duration(3)), 32, 1);
  EXPECT_EQ(SettledWindow(Duration(300), Duration(3)), SendWindow::kMaxChunks);
}

TEST(Plans, EachContributionCountsOnceAndEachResultReachesAll) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    const int nodes = 1 + static_cast<int>(random() % 40);
    const GroupInfo group = RandomGroup(nodes, random);
    v1::Terms signature;
    signature.set_kind(v1::Terms::KIND_ALL_REDUCE);
    signature.set_strategy(static_cast<v1::Terms::Strategy>(random() % v1::Terms::STRATEGY_SERVER));
    signature.set_fanout(1 + random() % 4);
    *signature.add_tensors() =
        DescribeView({nullptr, DType::kFloat32, {static_cast<int64_t>(random() % 40'000)}});
    SCOPED_TRACE(Cat(nodes, " nodes, ", signature.ShortDebugString()));
    const FlatLayout layout(signature, group);
    std::map<int, std::map<int, PartRoute>> parts;
    for (int node = 0; node < nodes; ++node) {
      const Plan plan = Must(MakePlan(signature, layout, group, node));
      for (const PartRoute& route : plan.routes) parts[route.part][node] = route;
    }
    int64_t covered = 0;
    for (const auto& part : parts) {
      const std::map<int, PartRoute>& routes = part.second;
      std::vector<int> counted(nodes);
      std::vector<int> reached(nodes);
      const std::function<void(int)> gather = [&](int node) {
        for (const int input : routes.at(node).inputs) {
          if (input == node) {
            ++counted[node];
          } else {
            ASSERT_EQ(routes.at(input).parent, node);
            gather(input);
          }
        }
      };
      const std::function<void(int)> spread = [&](int node) {
        reached[node] += routes.at(node).stores_result ? 1 : 0;
        for (const int next : routes.at(node).result_to) {
          ASSERT_EQ(routes.at(next).result_from, node);
          spread(next);
        }
      };
      for (const auto& [node, route] : routes) {
        if (!route.is_centre()) continue;
        gather(node);
        spread(node);
        for (const Chunk& chunk : route.chunks) {
          EXPECT_EQ(std::exchange(covered, covered + chunk.elements), chunk.begin);
          EXPECT_LE(chunk.bytes(), 4096);
        }
      }
      EXPECT_THAT(counted, Each(1));
      EXPECT_THAT(reached, Each(1));
    }
    EXPECT_EQ(covered, layout.elements());
  }
}

TEST(Plans, ServersShareTheVectorByBandwidth) {
  std::mt19937 random(1);
  v1::Lineup proto = RandomGroup(2, random).proto();
  for (const double bandwidth : {1, 0, 3}) proto.add_server_bandwidths(bandwidth);
  const GroupInfo group(proto);
  v1::Terms signature;
  signature.set_kind(v1::Terms::KIND_ALL_REDUCE);
  signature.set_strategy(v1::Terms::STRATEGY_SERVER);
  *signature.add_tensors() = DescribeView({nullptr, DType::kFloat32, {60'000}});
  IdList starts;
  const Plan plan = Must(MakePlan(signature, FlatLayout(signature, group), group, 0));
  for (const ServerPart& server_part : plan.server_parts)
    starts.push_back(server_part.chunks[0].begin);
  EXPECT_THAT(starts, ElementsAre(0, 10'000, 30'000));
}

}  // namespace
}  // namespace rowfleet::collective
