// The results of a fixed group's rounds.
#include <cmath>

#include "tests/collective/team.h"

namespace rowfleet {
namespace {

class Rounds : public ::testing::TestWithParam<Path> {
 protected:
  // The chunks are small, so that a short tensor has many.
  Team MakeTeam(std::vector<GroupOptions> nodes, size_t chunk_bytes = 1024) const {
    return {fleet_.config(),
            std::move(nodes),
            {.same_host = GetParam() == Path::kSameHost, .chunk_bytes = chunk_bytes}};
  }

  TestFleet fleet_;
};

INSTANTIATE_TEST_SUITE_P(Paths, Rounds, ::testing::Values(Path::kNetwork, Path::kSameHost),
                         ::testing::PrintToStringParamName());

TEST_P(Rounds, ThreeNodesReduceToOnePeerAndHearFromIt) {
  MakeTeam({{.peers = {10, 11}}, {.peers = {20}}, {.peers = {30}}})
      .Run([](const Group& group, int node) {
        EXPECT_THAT(group.peers(), ElementsAre(10, 11, 20, 30));
        const float own = node == 2 ? 4 : 3;
        const auto run = [&](CollectiveOp op, Strategy strategy, float scale) {
          const float result = (op == CollectiveOp::kSum ? 10 : 2.5F) * scale;
          Floats values(700, own * scale);
          EXPECT_OK(group.Reduce(values, 20, {op, strategy}));
          EXPECT_THAT(values, Each(node == 1 ? result : own * scale));
          EXPECT_OK(group.Broadcast(values, 20, strategy));
          EXPECT_THAT(values, Each(result));
        };
        const std::array strategies = {Strategy::Centralized(), Strategy::Tree(1),
                                       Strategy::Tree(2)};
        for (int round = 0; round < 12; ++round) {
          run(round % 2 == 0 ? CollectiveOp::kSum : CollectiveOp::kMean, strategies[round % 3],
              1.0F + round);
        }
        Floats values(700, own);
        EXPECT_ERROR(node == 0 ? group.Reduce(values, 20) : group.Broadcast(values, 20),
                     kInvalidArgument,
                     "peers 10, 11 asked for reduce(sum) to peer 20 of float32 [700] by auto; "
                     "peers 20, 30 asked for broadcast from peer 20");
        EXPECT_THAT(values, Each(own));
        run(CollectiveOp::kMean, Strategy::Auto(), 1);
      });
}

double Reference(CollectiveOp op, const std::vector<Floats>& inputs, size_t at) {
  double result = inputs[0][at];
  for (size_t node = 1; node < inputs.size(); ++node) {
    const double value = inputs[node][at];
    result = op == CollectiveOp::kMin   ? std::min(result, value)
             : op == CollectiveOp::kMax ? std::max(result, value)
                                        : result + value;
  }
  return op == CollectiveOp::kMean ? result / inputs.size() : result;
}

TEST_P(Rounds, EveryStrategyAgreesWithFloat64AndAllHoldTheSameBits) {
  int round = 0;
  for (int nodes = 1; nodes <= 8; nodes += kSanitized ? 4 : 1) {
    const Team team = MakeTeam(Nodes(nodes));
    for (const Strategy strategy : kEveryStrategy) {
      for (const int length : {0, 1, nodes - 1, nodes + 1, 257, 4099}) {
        const auto op = static_cast<CollectiveOp>(++round % 5 % 4);
        SCOPED_TRACE(Cat(nodes, " nodes, ", strategy.ToString(), ", ", NameOf(op), " of ", length));
        std::vector<Floats> inputs(nodes);
        for (int node = 0; node < nodes; ++node) inputs[node] = Noise(length, 8 * round + node);
        std::vector<Floats> results = inputs;
        team.Run([&](const Group& group, int node) {
          EXPECT_OK(group.AllReduce(results[node], {op, strategy}));
        });
        ASSERT_THAT(results, Each(results[0]));
        for (int at = 0; at < length; ++at)
          ASSERT_NEAR(results[0][at], Reference(op, inputs, at), 4e-6);
      }
    }
  }
}

TEST(LargeRounds, ResultsThatGoPastTheCacheAreWhole) {
  const TestFleet fleet({.partitions = 1});
  const Floats noise = Noise((4 << 20) + 3, 1);
  Team(fleet.config(), Nodes(2), {.same_host = false}).Run([&](const Group& group, int /*node*/) {
    Floats values = noise;
    EXPECT_OK(group.AllReduce(values));
    EXPECT_TRUE(
        std::ranges::equal(values, noise, [](float sum, float one) { return sum == 2 * one; }));
  });
}

TEST_P(Rounds, ATensorThatIsTooLargeToStageIsReducedWhereItLies) {
  MakeTeam(Nodes(3), 16 << 10).Run([](const Group& group, int node) {
    for (const Strategy strategy : kEveryStrategy) {
      IdList values = Iota(70'001, node);
      EXPECT_OK(group.AllReduce(values, {CollectiveOp::kMean, strategy}));
      EXPECT_TRUE(values == Iota(70'001, 1)) << strategy.ToString();
      if (node != 2) std::ranges::fill(values, 0);
      EXPECT_OK(group.Broadcast(values, 2, strategy));
      EXPECT_TRUE(values == Iota(70'001, 1)) << strategy.ToString();
    }
  });
}

// A tensor of each numeric dtype, all of one value.
std::vector<ReceivedTensor> OfEveryDType(float value) {
  std::vector<ReceivedTensor> tensors;
  for (const DType dtype : std::span(kAllDTypes).subspan(1)) {
    VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      std::array<T, 301> elements;
      elements.fill(static_cast<T>(value));
      const auto bytes = std::as_bytes(std::span(elements));
      tensors.push_back({dtype, {7, 43}, {bytes.begin(), bytes.end()}});
    });
  }
  return tensors;
}

std::vector<MutableTensorView> ViewsOf(std::vector<ReceivedTensor>& tensors) {
  std::vector<MutableTensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &ReceivedTensor::view);
  return views;
}

void ExpectSameTensors(const std::vector<ReceivedTensor>& got,
                       const std::vector<ReceivedTensor>& wanted) {
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(got[i].dtype == wanted[i].dtype && got[i].shape == wanted[i].shape &&
                got[i].bytes == wanted[i].bytes)
        << NameOf(wanted[i].dtype);
  }
}

TEST_P(Rounds, AListHoldsEveryDTypeAndItsMeanDoesNotOverflow) {
  MakeTeam(Nodes(3)).Run([](const Group& group, int node) {
    for (const Strategy strategy : kEveryStrategy) {
      for (const auto& [op, result] : {std::pair(CollectiveOp::kMean, 110),
                                       {CollectiveOp::kMin, 100},
                                       {CollectiveOp::kMax, 120}}) {
        std::vector<ReceivedTensor> tensors = OfEveryDType(100.0F + 10.0F * node);
        EXPECT_OK(group.AllReduce(ViewsOf(tensors), {op, strategy}));
        ExpectSameTensors(tensors, OfEveryDType(result));
      }
    }
  });
}

TEST_P(Rounds, ABroadcastBringsItsShapes) {
  MakeTeam(Nodes(3)).Run([](const Group& group, int node) {
    for (const Strategy strategy : kEveryStrategy) {
      std::vector<ReceivedTensor> tensors = OfEveryDType(5);
      if (node == 1) {
        EXPECT_OK(group.Broadcast(ViewsOf(tensors), 1, strategy));
      } else {
        ExpectSameTensors(Must(group.Receive(strategy)), tensors);
      }
    }
  });
}

TEST_P(Rounds, BlocksAreInTheOrderOfThePeersWhereverTheyAre) {
  constexpr int64_t kBlock = 300;
  MakeTeam({{.peers = {3, 0}}, {.peers = {1}}, {.peers = {2, 4}}})
      .Run([](const Group& group, int node) {
        IdList own;
        for (const PeerId peer : group.own_peers())
          std::ranges::copy(Iota(kBlock, peer * kBlock), std::back_inserter(own));
        for (const Strategy strategy : kEveryStrategy) {
          IdList all(5 * kBlock);
          EXPECT_OK(group.AllGather(own, all, strategy));
          EXPECT_EQ(all, Iota(5 * kBlock)) << strategy.ToString();
          all = Iota(5 * kBlock, -node);
          IdList part(own.size());
          EXPECT_OK(group.ReduceScatter(all, part, {CollectiveOp::kMax, strategy}));
          EXPECT_EQ(part, own) << strategy.ToString();
        }
      });
}

TEST_P(Rounds, EachPeerMayHandInItsOwnTensor) {
  const Team team = MakeTeam({{.peers = {0, 1, 2}}, {.peers = {3}}});
  EXPECT_ERROR(team[0].ForPeer(3), kInvalidArgument, "peer 3 is not among");
  SideBySide(4, [&](int peer) {
    const Group group = Must(team[peer / 3].ForPeer(peer));
    for (const Strategy strategy : kEveryStrategy) {
      Floats values(500, peer);
      EXPECT_OK(group.Reduce(values, 1, {CollectiveOp::kMean, strategy}));
      EXPECT_THAT(values, Each(peer == 1 ? 1.5 : peer));
      EXPECT_OK(group.Broadcast(values, 1, strategy));
      EXPECT_OK(group.AllReduce(values, {.strategy = strategy}));
      EXPECT_THAT(values, Each(6));
      IdList all(4);
      EXPECT_OK(group.AllGather(IdList{peer}, all, strategy));
      EXPECT_EQ(all, Iota(4));
    }
    Floats values(peer == 2 ? 3 : 2, 1);
    EXPECT_ERROR(group.AllReduce(values), kInvalidArgument,
                 "peer 2 asked for all_reduce(sum) of float32 [3]");
    EXPECT_THAT(values, Each(1));
  });
}

TEST_P(Rounds, AsynchronousCallsKeepTheirOrder) {
  MakeTeam(Nodes(3)).Run([](const Group& group, int /*node*/) {
    std::vector<Floats> tensors(30);
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i].assign(100 * i, i);
      group.AllReduceAsync(tensors[i], {.strategy = kEveryStrategy[i % kEveryStrategy.size()]});
    }
    EXPECT_OK(group.Finish());
    for (size_t i = 0; i < tensors.size(); ++i) EXPECT_THAT(tensors[i], Each(3 * i));
  });
}

TEST_P(Rounds, ATensorThatIsListedTwiceIsReducedOnce) {
  MakeTeam(Nodes(2), 16 << 10).Run([](const Group& group, int /*node*/) {
    Floats tied(100'000, 1);
    EXPECT_OK(group.AllReduce({MutableTensorView(tied), MutableTensorView(tied)}));
    EXPECT_TRUE(tied == Floats(100'000, 2));
  });
}

TEST_P(Rounds, NodesThatCannotListenTakePart) {
  const GroupOptions dialler{.node = {.listen = false}};
  MakeTeam({dialler, {.node = {.bandwidth = 1}}, dialler, {.node = {.bandwidth = 10}}, dialler})
      .Run([](const Group& group, int /*node*/) {
        for (const Strategy strategy : {Strategy::Auto(), Strategy::Centralized(),
                                        Strategy::Balanced(), Strategy::Server()}) {
          ExpectCount(group, 20'000, strategy);
        }
        Floats values(9, 1);
        EXPECT_ERROR(group.AllReduce(values, {.strategy = Strategy::Ring()}), kInvalidArgument,
                     "neither listens");
        ExpectCount(group);
      });
  MakeTeam(Nodes(3, dialler)).Run([](const Group& group, int node) {
    ExpectCount(group, 20'000);
    Floats values(9, 1);
    EXPECT_ERROR(group.AllReduce(values, {.strategy = Strategy::Ring()}), kInvalidArgument,
                 "no node listens");
    EXPECT_ERROR(group.Reduce(values, node), kInvalidArgument, "the members disagree");
    ExpectCount(group);
  });
}

TEST_P(Rounds, CompressionKeepsItsErrorBoundAndAllHoldTheSameBits) {
  constexpr size_t kLength = 20'000;
  const Team team = MakeTeam(Nodes(4), 16 << 10);
  const std::vector<Floats> inputs = {Noise(kLength, 0), Noise(kLength, 1), Noise(kLength, 2),
                                      Noise(kLength, 3)};
  for (const auto& [compression, bound] : {std::pair(Compression::kFloat16, 5e-8),
                                           {Compression::kBFloat16, 4e-6},
                                           {Compression::kInt8, 8e-4}}) {
    for (const Strategy strategy : kEveryStrategy) {
      const ReduceOptions options{CollectiveOp::kMean, strategy, compression};
      std::vector<Floats> results = inputs;
      team.Run([&](const Group& group, int node) {
        EXPECT_OK(group.AllReduce(results[node], options));
        Floats huge(500, node == 0 ? INFINITY : 1e30F);
        huge[0] = 1e30F;
        EXPECT_OK(group.AllReduce(huge, options));
        EXPECT_NEAR(huge[0], 1e30, 1e28);
        EXPECT_EQ(huge[1], INFINITY);
      });
      ASSERT_THAT(results, Each(results[0]));
      double squares = 0;
      for (size_t at = 0; at < kLength; ++at)
        squares += std::pow(results[0][at] - Reference(CollectiveOp::kMean, inputs, at), 2);
      EXPECT_THAT(squares / kLength, AllOf(::testing::Lt(bound), ::testing::Gt(bound / 1000)))
          << NameOf(compression) << " by " << strategy.ToString();
    }
  }
}

}  // namespace
}  // namespace rowfleet
