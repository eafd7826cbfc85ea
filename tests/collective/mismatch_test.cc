// Members that disagree, on a group or on a round.
#include "tests/collective/team.h"

namespace rowfleet {
namespace {

struct Mismatch {
  std::string words;
  std::function<absl::Status(const Group& group, Floats& values)> odd;
  // The call of the other nodes. Null means a plain all-reduce.
  std::function<absl::Status(const Group& group, Floats& values)> usual = nullptr;
};

std::vector<Mismatch> Mismatches() {
  const auto to_nobody = [](const Group& group, Floats& values) { return group.Reduce(values, 9); };
  const auto receive = [](const Group& group, Floats& /*values*/) {
    return group.Receive().status();
  };
  const auto with = [](ReduceOptions options) {
    return
        [options](const Group& group, Floats& values) { return group.AllReduce(values, options); };
  };
  const auto from = [](PeerId root) {
    return [root](const Group& group, Floats& values) { return group.Broadcast(values, root); };
  };
  const auto as = [](DType dtype, int64_t rows) {
    return [=](const Group& group, Floats& values) {
      return group.AllReduce(
          MutableTensorView(values.data(), dtype, {rows, std::ssize(values) / rows}));
    };
  };
  return {
      {"peer 2 asked for all_reduce(max)", with({CollectiveOp::kMax})},
      {"by ring", with({.strategy = Strategy::Ring()})},
      {"by server", with({.strategy = Strategy::Server()})},
      {"by tree(1)", with({.strategy = Strategy::Tree(1)}), with({.strategy = Strategy::Server()})},
      {"as int8", with({.compression = Compression::kInt8})},
      {"peer 2 made a bad call: in tree(0)", with({.strategy = Strategy::Tree(0)})},
      {"peer 2 asked for all_reduce(sum) of int32", as(DType::kInt32, 1)},
      {"peer 2 asked for all_reduce(sum) of float32 [2, ", as(DType::kFloat32, 2)},
      {"bool cannot be reduced", as(DType::kBool, 1)},
      {"the group has no peer 9", to_nobody, to_nobody},
      {"a broadcast has one sender, and this has 2", from(2), from(0)},
      {"nobody sends", receive, receive},
      {"does not divide among 3 peers",
       [](const Group& group, Floats& values) { return group.AllGather(Floats{1}, values); }},
      {"peer 2 made a bad call: out of tea",
       [](const Group& group, Floats& /*values*/) { return group.Decline("out of tea").Wait(); }},
  };
}

TEST(Mismatches, AllGetOneErrorAndKeepTheirTensorsAndGoOn) {
  const TestFleet fleet;
  const Team team(fleet.config(), Nodes(3), {.chunk_bytes = 32 << 10});
  for (const size_t length : {4, 100'000}) {
    for (const Mismatch& mismatch : Mismatches()) {
      std::vector<std::string> reasons(3);
      team.Run([&](const Group& group, int node) {
        Floats values(length, 1.0F + node);
        const auto& call = node == 2 ? mismatch.odd : mismatch.usual;
        const absl::Status status = call ? call(group, values) : group.AllReduce(values);
        EXPECT_ERROR(status, kInvalidArgument, mismatch.words);
        reasons[node] = MessageOf(status).substr(MessageOf(status).find(": ") + 1);
        EXPECT_TRUE(values == Floats(length, 1.0F + node)) << mismatch.words;
        ExpectCount(group, length);
      });
      EXPECT_THAT(reasons, Each(reasons[0]));
    }
  }
}

TEST(Mismatches, FinishReportsAFailureThatNobodyWaitedFor) {
  const TestFleet fleet({.partitions = 1});
  Team(fleet.config(), Nodes(2)).Run([](const Group& group, int node) {
    Floats values(1 + node);
    group.AllReduceAsync(values);
    EXPECT_ERROR(group.Finish(), kInvalidArgument, "the members disagree");
    EXPECT_ERROR(group.AllReduce(values), kFailedPrecondition, "has left the group");
  });
}

TEST(Joining, ARoleIsAGroupOfItsRanks) {
  const TestFleet fleet({.partitions = 1});
  SideBySide(3, [&](int rank) {
    const Client client = fleet.Connect(Member(rank, 3));
    for (int again = 0; again < 2; ++again) {
      const Group group = Must(client.JoinGroup("dense"));
      EXPECT_THAT(group.own_peers(), ElementsAre(rank));
      ExpectCount(group);
    }
  });
}

TEST(Joining, EveryNodeHearsOfARepeatedPeerOrAnotherCount) {
  const TestFleet fleet({.partitions = 1});
  SideBySide(3, [&](int node) {
    const Client client = fleet.Connect();
    EXPECT_ERROR(client.JoinGroup("a", {.nodes = 3, .peers = {node, 10 + node % 2}}),
                 kInvalidArgument, "peer 10 is repeated");
    EXPECT_ERROR(client.JoinGroup("b", {.nodes = node == 0 ? 4 : 3, .peers = {node}}),
                 kInvalidArgument, "says that it has");
    ExpectCount(Must(client.JoinGroup("a", {.nodes = 3, .peers = {node}})));
  });
}

TEST(Joining, BadOptionsAndALoneWaitAreExplained) {
  const TestFleet fleet({.partitions = 1});
  const Client client = fleet.Connect();
  EXPECT_ERROR(client.JoinGroup("g", {.nodes = 2, .peers = {7}, .timeout = Duration(50)}),
               kDeadlineExceeded, "1 of 2 nodes have come, with peer 7");
  EXPECT_ERROR(client.JoinGroup("g", {.nodes = -1}), kInvalidArgument, "nodes");
  EXPECT_ERROR(client.JoinGroup("g", {.peers = {1, 1}}), kInvalidArgument, "peer 1");
  EXPECT_ERROR(client.JoinGroup("g", {.peers = {-1}}), kInvalidArgument, "peer");
  EXPECT_ERROR(client.JoinGroup("g", {.node = {.bandwidth = NAN}}), kInvalidArgument, "bandwidth");
  EXPECT_ERROR(client.JoinGroup("g", {.node = {.bind = "127.0.0.1:x"}}), kInvalidArgument, "bind");
  EXPECT_ERROR(client.JoinGroup(""), kInvalidArgument, "name");
}

}  // namespace
}  // namespace rowfleet
