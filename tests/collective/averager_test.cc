// Groups that form themselves.
#include <csignal>
#include <mutex>

#include "collective/collective_call.h"
#include "collective/round_signature.h"
#include "net/rpc/typed_call.h"
#include "tests/collective/team.h"

namespace rowfleet {
namespace {

using ::testing::FloatNear;

class Averaging : public ::testing::Test {
 protected:
  // Makes an averager that has a client of its own.
  Averager Make(const AveragerOptions& options, const ClientOptions& connection = {}) {
    Client client = fleet_.Connect(connection);
    const std::lock_guard lock(mutex_);
    return Must(clients_.emplace_back(std::move(client)).MakeAverager("model", options));
  }

  TestFleet fleet_;
  std::mutex mutex_;
  std::vector<Client> clients_;
};

TEST_F(Averaging, AllGetTheWeightedMeanAndEveryPayload) {
  for (const Strategy strategy : {Strategy::Auto(), Strategy::Centralized(), Strategy::Server()}) {
    std::vector<Averaged> told(4);
    SideBySide(4, [&](int peer) {
      // Peer 0 is a helper, and peer 3 cannot listen.
      const Averager averager = Make({.target_size = 4,
                                      .window = kPatience,
                                      .strategy = strategy,
                                      .node = {.listen = peer != 3, .bandwidth = 1.0 + peer}});
      Floats weights(30'000, peer == 0 ? NAN : 6.0F * peer);
      std::vector<double> bias = {3.0 * peer};
      told[peer] = Must(averager.Average({MutableTensorView(weights), MutableTensorView(bias)},
                                         {1.0 * peer, Cat(peer)}));
      EXPECT_THAT(weights, Each(FloatNear(14, 1e-5)));
      EXPECT_DOUBLE_EQ(bias[0], 7);
    });
    for (int peer = 0; peer < 4; ++peer) {
      EXPECT_EQ(told[peer].group_id, told[0].group_id);
      EXPECT_EQ(told[peer].rounds, 1);
      for (const Averaged& other : told) {
        EXPECT_EQ(other.members.at(told[peer].position).payload, Cat(peer));
        EXPECT_EQ(other.members.at(told[peer].position).weight, peer);
      }
    }
  }
}

TEST_F(Averaging, ASmallGroupStartsWhenTheWindowEndsAndOtherShapesStayOut) {
  SideBySide(3, [&](int peer) {
    const Averager averager = Make({.window = Duration(100)});
    Floats values(peer == 2 ? 3 : 2, peer);
    if (peer == 2) {
      EXPECT_ERROR(averager.Average(values, {.timeout = Duration(300)}), kDeadlineExceeded,
                   "1 are waiting, and a group needs 2");
    } else {
      EXPECT_EQ(Must(averager.Average(values)).members.size(), 2);
    }
    EXPECT_THAT(values, Each(peer == 2 ? 2 : 0.5));
  });
}

TEST_F(Averaging, SixteenPeersInGroupsOfFourHaveTheGlobalMeanAfterTwoRounds) {
  SideBySide(16, [&](int peer) {
    const Averager averager =
        Make({.target_size = 4, .window = kPatience, .dimensions = 2, .share = false});
    for (int pass = 0; pass < (kSanitized ? 1 : 3); ++pass) {
      Floats own(16);
      own[peer] = 16;
      EXPECT_EQ(Must(averager.Average(own)).members.size(), 4);
      EXPECT_EQ(std::ranges::count(own, 4), 4);
      EXPECT_OK(averager.Average(own));
      EXPECT_THAT(own, Each(1));
    }
  });
}

// Each actor's value starts as its rank. After each round the actor checks that the value is its
// group's mean, and prints it.
TEST_F(Averaging, SurvivorsOfRandomKillsConverge) {
  const int peers = kSanitized ? 4 : 16;
  std::vector<std::unique_ptr<Program>> actors(peers);
  for (int rank = 0; rank < peers; ++rank) actors[rank] = fleet_.StartActor("average", rank, peers);
  std::mt19937 random(1);
  std::shuffle(actors.begin(), actors.end(), random);
  const auto values_of = [](const Program& actor) {
    std::vector<double> values;
    const std::string output = actor.output();
    for (size_t at = 0; (at = output.find("mean ", at + 1)) != std::string::npos;)
      values.push_back(std::atof(&output[at + 5]));
    return values;
  };
  const auto await_a_round = [&](Program& actor) {
    const size_t before = values_of(actor).size();
    return Eventually([&] { return values_of(actor).size() > before || !actor.IsRunning(); }) &&
           actor.IsRunning();
  };
  while (std::ssize(actors) > peers * 2 / 3) {
    ASSERT_TRUE(await_a_round(*actors.back())) << actors.back()->output();
    actors.back()->Signal(SIGKILL);
    actors.pop_back();
  }
  for (const auto& actor : actors) ASSERT_TRUE(await_a_round(*actor)) << actor->output();
  EXPECT_TRUE(Eventually([&] {
    const double first = values_of(*actors[0]).back();
    return std::ranges::all_of(actors, [&](const auto& actor) {
      return std::abs(values_of(*actor).back() - first) < 1e-3;
    });
  }));
  for (const auto& actor : actors) EXPECT_TRUE(actor->IsRunning()) << actor->output();
}

TEST_F(Averaging, ALatecomerFetchesTheLastMean) {
  const AveragerOptions pair{.target_size = 2, .window = kPatience};
  const std::array old = {Make(pair),
                          Make({.target_size = 2, .window = kPatience, .node = {.listen = false}})};
  const Averager late = Make(pair);
  Floats fetched(50'000, -1);
  EXPECT_ERROR(late.Fetch(fetched, Duration(50)), kNotFound, "nobody offers");
  SideBySide(2, [&](int peer) {
    Floats values(50'000, 4.0F * peer);
    for (int round = 0; round < 3; ++round) EXPECT_OK(old[peer].Average(values));
  });
  old[0].Close();
  EXPECT_ERROR(old[0].Average(fetched), kFailedPrecondition, "closed");
  EXPECT_EQ(Must(late.Fetch(fetched, kPatience)), 3);
  EXPECT_THAT(fetched, Each(2));

  // The latecomer offers what it has fetched, even after a later fetch has found nobody.
  old[1].Close();
  EXPECT_ERROR(late.Fetch(fetched, Duration(50)), kNotFound, "nobody offers");
  SideBySide(4, [&](int /*peer*/) {
    Floats again(50'000);
    EXPECT_OK(Make({.share = false}).Fetch(again, kPatience));
    EXPECT_THAT(again, Each(2));
  });
}

TEST_F(Averaging, ANodeThatIsMatchedAndTurnsAwayHoldsNobodyUp) {
  const Averager averager = Make({.target_size = 2,
                                  .window = kPatience,
                                  .node = {.listen = false, .silence_timeout = Duration(300)}});
  Floats values = {1};
  // A second node joins as an averager would, and then makes no call. No node listens and no client
  // dies, so only the timeout on its claims can expose it.
  const PeerId peer = 0;
  v1::MeetRequest request;
  request.set_generation(Must(Describe(fleet_.config(), 0)).generation());
  request.set_name("model");
  request.set_layout(collective::Fingerprint(
      collective::MakeCall({v1::Terms::KIND_ALL_REDUCE}, {&peer, 1}, 1, {values}, {values})
          .claim.terms()));
  request.set_wait_ms(10'000);
  request.mutable_open()->set_target_size(2);
  request.mutable_open()->set_min_size(2);
  request.mutable_node()->set_label("a shy node");
  request.mutable_node()->set_chunk_bytes(4096);
  const auto shy = std::async(std::launch::async, [&] {
    Poller poller;
    Channel channel(poller, fleet_.config().servers[0], {});
    EXPECT_TRUE(
        Must(Invoke(channel, collective::kMeet, {request}, {After(kPatience)})).has_lineup());
  });
  EXPECT_ERROR(averager.Average(values), kAborted, "(a shy node) has been silent");
}

TEST_F(Averaging, ABandwidthIsLearnedFromARound) {
  SideBySide(2, [&](int /*peer*/) {
    const Averager averager = Make({.target_size = 2, .share = false}, {.same_host = false});
    Floats values(2 << 20);
    EXPECT_EQ(Must(averager.Average(values)).members[0].bandwidth, 0);
    EXPECT_GT(Must(averager.Average(values)).members[0].bandwidth, 0);
  });
}

TEST_F(Averaging, BadCallsFailAtOnce) {
  const Client client = fleet_.Connect();
  EXPECT_ERROR(client.MakeAverager("k", {.target_size = 2, .min_size = 3}), kInvalidArgument,
               "min_size");
  EXPECT_ERROR(client.MakeAverager("k", {.dimensions = 0}), kInvalidArgument, "dimensions");
  EXPECT_ERROR(client.MakeAverager("k", {.strategy = Strategy::Ring()}), kInvalidArgument,
               "takes no weights");
  const Averager averager = Make({});
  IdList whole = {1};
  Floats values = {1};
  EXPECT_ERROR(averager.Average(whole), kInvalidArgument, "must be floating point");
  EXPECT_ERROR(averager.Average(values, {.weight = -1}), kInvalidArgument, "weight");
  EXPECT_ERROR(averager.Average(values, {.weight = NAN}), kInvalidArgument, "weight");
  EXPECT_ERROR(averager.Average(values, {.payload = std::string(5000, 'x')}), kInvalidArgument,
               "payload");
}

}  // namespace
}  // namespace rowfleet
