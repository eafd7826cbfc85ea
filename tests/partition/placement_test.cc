#include "rowfleet/placement.h"

#include "partition/placement/moves.h"
#include "partition/placement/order.h"
#include "tests/support/files.h"

namespace rowfleet {
namespace {

constexpr Workload kPapersWorkload{8, 8, 0.65, 0.47124922275543213};

// Its links differ by direction.
Network RandomNetwork(int devices, SeededRandom& rng) {
  Network network(devices);
  for (int from = 0; from < devices; ++from) {
    for (int to = 0; to < devices; ++to)
      network.link(from, to) = {100 * rng.Fraction(), 0.1 + 5 * rng.Fraction()};
  }
  return network;
}

// The least cost of the layouts that are `allowed`.
double BruteForce(const LinkCosts& costs, const std::function<bool(const Seats&)>& allowed) {
  Seats seats(costs.devices());
  std::iota(seats.begin(), seats.end(), 0);
  double least = HUGE_VAL;
  do {
    // The order of the pipelines does not matter.
    if (std::is_sorted(seats.begin(), seats.begin() + costs.replicas()) && allowed(seats)) {
      least = std::min(least, costs.Price(seats).cost());
    }
  } while (std::next_permutation(seats.begin(), seats.end()));
  return least;
}

TEST(Placing, TheCostIsThatOfTheModel) {
  Network network(4);
  for (int from = 0; from < 4; ++from) {
    for (int to = 0; to < 4; ++to) network.link(from, to) = {0, 8};
  }
  network.link(1, 0) = {500, 2};
  network.link(0, 2) = {250, 4};
  network.link(2, 0) = {0, 1e-3};  // Against the pipeline.
  const Placement placement =
      Must(PriceLayout(network, {.gradient_gb = 3, .activation_gb = 1}, {{0, 1}, {2, 3}}));
  EXPECT_DOUBLE_EQ(placement.data_parallel, 2 * (0.5 + 8 * 3 / (2 * 2.0)));
  EXPECT_DOUBLE_EQ(placement.pipeline, 2 * (0.25 + 8 * 1 / 4.0));
  const Bottleneck worst = placement.bottleneck.value();
  EXPECT_TRUE(worst.from == 1 && worst.to == 0 && !worst.in_pipeline && worst.seconds == 13);
}

TEST(Placing, CostsMatchThePublishedVectors) {
  SKIP_WITHOUT_SHARED_DATA();
  const nlohmann::json expected = LoadJson(SharedData("networks/expected.json"));
  ASSERT_EQ(expected.size(), 5);
  for (const auto& [name, layouts] : expected.items()) {
    const Network network = Must(Network::Load(SharedData(Cat("networks/", name, ".json"))));
    for (const nlohmann::json& layout : layouts) {
      const Placement fixed = Must(PriceLayout(network, kPapersWorkload, layout["stages"]));
      EXPECT_NEAR(fixed.data_parallel, layout["data_parallel"], 1e-6);
      EXPECT_NEAR(fixed.cost(), layout["total_fixed_order"], 1e-6);
      EXPECT_NEAR(Must(OrderLayout(network, kPapersWorkload, layout["stages"])).cost(),
                  layout["total_optimal_order"], 1e-6);
    }
  }
}

TEST(Placing, TheSearchReachesTheBestKnownCostsWithNoHints) {
  if (kSanitized) GTEST_SKIP() << "the smaller searches run the same code";
  SeededRandom rng(1);
  for (const auto& [name, best] :
       {std::pair("datacenter", 3.439799), std::pair("spot", 31.634160),
        std::pair("universities", 16.086840), std::pair("regional", 34.802041),
        std::pair("worldwide", 49.218380)}) {
    const Network named = Must(Network::Load(InSource(Cat("examples/networks/", name, ".yaml"))));
    const std::vector<int> id = rng.Permutation(named.size());
    Network network(named.size());
    for (int from = 0; from < named.size(); ++from) {
      for (int to = 0; to < named.size(); ++to)
        network.link(id[from], id[to]) = named.link(from, to);
    }
    const Placement found = Must(SearchPlacement(network, kPapersWorkload)).best;
    EXPECT_LT(found.cost(), best + 1e-6) << name;
    EXPECT_NEAR(Must(PriceLayout(network, kPapersWorkload, found.stages)).cost(), found.cost(),
                1e-9);
  }
}

TEST(Placing, OnSmallNetworksSearchAndOrderEqualBruteForce) {
  SeededRandom rng(2);
  const std::vector<std::array<int, 3>> sizes = {{1, 1, 1}, {2, 2, 1}, {5, 1, 3}, {6, 6, 1},
                                                 {6, 2, 3}, {6, 3, 2}, {7, 2, 2}, {7, 3, 2},
                                                 {8, 2, 4}, {8, 4, 2}};
  for (size_t round = 0; round < (kSanitized ? 8 : 4 * sizes.size()); ++round) {
    const auto [devices, stages, replicas] = sizes[round % sizes.size()];
    const Network network = RandomNetwork(devices, rng);
    const Workload workload{stages, replicas, rng.Fraction(), rng.Fraction()};
    const LinkCosts costs = Must(LinkCosts::For(network, workload));
    EXPECT_NEAR(Must(SearchPlacement(network, workload)).best.cost(),
                BruteForce(costs, [](const Seats&) { return true; }), 1e-9)
        << round;

    Seats own(devices);
    std::iota(own.begin(), own.end(), 0);
    const auto has_same_groups = [&, size = replicas](const Seats& seats) {
      for (int seat = 0; seat < costs.seats(); ++seat) {
        if (seats[seat] >= costs.seats() || seats[seat] / size != seats[seat / size * size] / size)
          return false;
      }
      return true;
    };
    EXPECT_NEAR(Must(OrderLayout(network, workload, costs.Price(own).stages)).cost(),
                BruteForce(costs, has_same_groups), 1e-9)
        << round;
  }
}

TEST(Placing, TheGridsCostFollowsEveryMoveAndUndo) {
  SeededRandom rng(3);
  const LinkCosts costs = Must(LinkCosts::For(RandomNetwork(33, rng), {7, 4, 1, 0.5}));
  const Moves moves(costs);
  Grid grid(costs, moves.Start(rng), 0.5);
  for (int step = 0; step < 3000; ++step) {
    const Seats before = grid.seats();
    moves.Change(grid, rng);
    ASSERT_NEAR(grid.Rate().cost, costs.Price(grid.seats()).cost(), 1e-9);
    step % 2 == 0 ? grid.Keep() : grid.Undo();
    ASSERT_TRUE(step % 2 == 0 || grid.seats() == before);
    for (int device = 0; device < costs.devices(); ++device)
      ASSERT_EQ(grid.seats()[grid.SeatOf(device)], device);
  }
}

TEST(Placing, ALongPipelineAlongALineIsPutInOrder) {
  constexpr int kStages = 2 * kMostStagesOrderedExactly;
  Network network(kStages);
  Stages shuffled;
  for (const int from : SeededRandom(4).Permutation(kStages)) {
    shuffled.push_back({from});
    for (int to = 0; to < kStages; ++to) network.link(from, to) = {500.0 * std::abs(from - to), 1};
  }
  EXPECT_NEAR(Must(OrderLayout(network, {}, shuffled)).cost(), kStages - 1, 1e-9);
}

TEST(Placing, ASeedGivesOneResultWithAnyThreads) {
  SeededRandom rng(5);
  const Network network = RandomNetwork(kSanitized ? 7 : 14, rng);
  const Workload workload{3, 0, 1, 1};
  const SearchResult one = Must(SearchPlacement(network, workload, {.seed = 9, .threads = 1}));
  const SearchResult three = Must(SearchPlacement(network, workload, {.seed = 9, .threads = 3}));
  EXPECT_EQ(one.best.stages, three.best.stages);
  EXPECT_EQ(one.tried, three.tried);
  EXPECT_NE(one.tried, Must(SearchPlacement(network, workload, {.seed = 8})).tried);
  const SearchResult hurried =
      Must(SearchPlacement(network, workload, {.time_budget = Duration(0)}));
  EXPECT_OK(PriceLayout(network, workload, hurried.best.stages));
  EXPECT_LT(hurried.tried, 1000);
}

TEST(Placing, WhatCannotBePlacedIsRefused) {
  SeededRandom rng(6);
  const Network network = RandomNetwork(4, rng);
  EXPECT_ERROR(SearchPlacement(network, {3, 2}), kInvalidArgument,
               "need 6 devices, and the network has 4");
  EXPECT_ERROR(SearchPlacement(network, {2, 2, NAN}), kInvalidArgument, "nan GB");
  EXPECT_ERROR(SearchPlacement(Network(2), {}), kInvalidArgument, "from device 0 to 1");
  EXPECT_ERROR(PriceLayout(network, {}, {{0, 1}, {2}}), kInvalidArgument, "stage 1 has 1 devices");
  EXPECT_ERROR(PriceLayout(network, {}, {{0, 1}, {2, 0}}), kInvalidArgument, "again in stage 1");
  EXPECT_ERROR(OrderLayout(network, {}, {{4}}), kInvalidArgument, "outside [0, 4)");
}

}  // namespace
}  // namespace rowfleet
