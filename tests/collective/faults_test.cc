// Members that die, stall and leave, and servers that fail over.
#include <csignal>

#include "collective/protocol.h"
#include "kernels/gpu/gpu_device.h"
#include "net/rpc/rpc_client.h"
#include "server/runtime/device_registry.h"
#include "tests/collective/team.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/emulated_gpu.h"

namespace rowfleet {
namespace {

// Must match the tensor length in actor.cc, whose "reduce" act runs these rounds without end.
constexpr size_t kActorLength = 100'000;

// Runs all-reduces among two nodes in this process and an actor process, and applies `fault` to the
// actor meanwhile. Returns the errors of the two survivors.
std::vector<absl::Status> Survive(const TestFleet& fleet, int victim, Strategy strategy,
                                  NodeOptions node,
                                  const std::function<void(Program& actor)>& fault) {
  const std::string name = Cat(victim, node.listen ? " " : " dial ", strategy.ToString());
  Program actor({Built("test_actor"), "reduce", fleet.ip_config()},
                {Cat("GROUP=", name), Cat("PEER=", victim)});
  std::vector<absl::Status> errors(2);
  SideBySide(3, [&](int index) {
    if (index == 2) {
      EXPECT_TRUE(actor.AwaitOutput("reducing")) << actor.output();
      return fault(actor);
    }
    const Client client = fleet.Connect({.chunk_bytes = 32 << 10});
    const Group group = Must(client.JoinGroup(
        name,
        {.nodes = 3, .peers = {(victim + 1 + index) % 3}, .node = node, .all_or_nothing = true}));
    while (errors[index].ok()) {
      Floats ones(kActorLength, 1);
      errors[index] = group.AllReduce(ones, {.strategy = strategy});
      EXPECT_TRUE(ones == Floats(kActorLength, errors[index].ok() ? 3 : 1));
    }
    EXPECT_THAT(MessageOf(errors[index]),
                HasSubstr(Cat("peer ", victim, " (pid ", actor.pid(), " on ")))
        << name;
    EXPECT_EQ(group.Decline("").Wait().code(), errors[index].code());
  });
  return errors;
}

void Kill(Program& actor) { actor.Signal(SIGKILL); }

TEST(GroupFaults, ADeathIsNamedToAllWhateverTheStrategy) {
  const TestFleet fleet;
  int victim = 0;
  for (const Strategy strategy : kEveryStrategy) {
    for (int times = 0; times < (kSanitized ? 1 : 3); ++times) {
      for (const absl::Status& error : Survive(fleet, victim++ % 3, strategy, {}, Kill))
        EXPECT_ERROR(error, kAborted, " is gone");
    }
  }
  for (const absl::Status& error : Survive(fleet, 1, Strategy::Auto(), {.listen = false}, Kill)) {
    EXPECT_ERROR(error, kAborted, " is gone");
  }
}

TEST(GroupFaults, AStallIsNamedToAll) {
  const TestFleet fleet;
  const std::array strategies = {Strategy::Ring(), Strategy::Balanced(), Strategy::Server()};
  // Each node is the victim once, the hub included.
  SideBySide(3, [&](int victim) {
    const NodeOptions node{.silence_timeout = std::chrono::seconds(kSanitized ? 4 : 2)};
    for (const absl::Status& error :
         Survive(fleet, victim, strategies[victim], node, &Program::Pause)) {
      EXPECT_ERROR(error, kAborted, "has been silent for");
    }
  });
}

TEST(GroupFaults, AMemberThatMakesNoCallIsNamedAtTheDeadline) {
  const TestFleet fleet({.partitions = 1});
  SideBySide(2, [&](int listen) {
    const GroupOptions hasty{.node = {.listen = listen == 1}, .timeout = std::chrono::seconds(2)};
    const Team team(fleet.config(), Nodes(3, hasty), {}, Cat("team ", listen));
    team.Run([](const Group& group, int node) {
      Floats values = {1};
      if (node == 1) return;
      EXPECT_ERROR(group.AllReduce(values), kDeadlineExceeded, "for peer 1 (pid ");
    });
  });
}

TEST(GroupFaults, AMemberThatHasFinishedIsNamed) {
  const TestFleet fleet({.partitions = 1});
  for (const bool listen : {true, false}) {
    for (const int leaver : {0, 2}) {
      Team(fleet.config(), Nodes(3, {.node = {.listen = listen}}))
          .Run([&](const Group& group, int node) {
            ExpectCount(group);
            Floats values = {1};
            if (node == leaver) {
              EXPECT_OK(group.Finish());
            } else {
              EXPECT_ERROR(group.AllReduce(values), kAborted, Cat("peer ", leaver, " (pid "));
            }
          });
    }
  }
}

TEST(GroupFaults, RoundsGoOnThroughAFailover) {
  TestFleet fleet({.copies = 2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  const ClientOptions options{.chunk_bytes = 16 << 10};
  const std::array teams = {Team(fleet.config(), Nodes(3), options),
                            Team(fleet.config(), Nodes(2, {.node = {.listen = false}}), options)};
  std::atomic<bool> is_over = false;
  std::array<std::atomic<int>, 2> rounds = {};
  const auto await_rounds = [&] {
    for (std::atomic<int>& count : rounds)
      EXPECT_TRUE(Eventually([&, before = count.load()] { return count > before + 2; }));
  };
  SideBySide(3, [&](int index) {
    if (index == 2) {
      for (const int partition : {1, 0}) {
        await_rounds();
        fleet.Kill(fleet.config().ServerOf(partition, 0));
      }
      await_rounds();
      is_over = true;
      return;
    }
    teams[index].Run([&](const Group& group, int node) {
      for (Floats stop = {0}; stop[0] == 0 && !HasFailure(); rounds[index] += node == 0 ? 1 : 0) {
        ExpectCount(group, 80'000, Strategy::Server());
        stop[0] = is_over ? 1 : 0;
        EXPECT_OK(group.AllReduce(stop));
      }
    });
  });
  Team(fleet.config(), Nodes(2)).Run([](const Group& group, int /*node*/) { ExpectCount(group); });
}

TEST(GroupFaults, AServersGpuGivesTheCpusBitsAndMayFail) {
  const auto controls = std::make_shared<EmulatedGpuControls>();
  DeviceRegistry::SetGpuOpenerForTest(
      [controls](int index) { return MakeGpuDevice(MakeEmulatedGpu(index, controls)); });
  {
    const EmbeddedFleet fleet([](ServerOptions& options) {
      options.device = options.server_id == 0 ? "cpu" : "cuda:0";
      options.bandwidth = options.server_id == 0 ? 1 : 3;
    });
    const Team team(fleet.config(), Nodes(3));
    for (const bool failed : {false, true}) {
      controls->failed = failed;
      team.Run([](const Group& group, int node) {
        Floats on_servers = Noise(20'000, node);
        Floats on_nodes = on_servers;
        EXPECT_OK(group.AllReduce(on_servers, {CollectiveOp::kMean, Strategy::Server()}));
        EXPECT_OK(group.AllReduce(on_nodes, {CollectiveOp::kMean, Strategy::Centralized()}));
        EXPECT_TRUE(on_servers == on_nodes);
      });
      EXPECT_GT(controls->launches, 0);
    }
  }
  DeviceRegistry::SetGpuOpenerForTest(nullptr);
}

TEST(GroupFaults, ANodeAnswersOnlyThoseWithTheToken) {
  const EmbeddedFleet fleet([](ServerOptions& options) { options.token = "secret"; });
  const UniqueFd reserved = Must(BindTcp({"127.0.0.1", 0}));
  const Address hub{"127.0.0.1", PortOf(reserved)};
  const Team team(fleet.config(), {{.node = {.bind = hub.ToString()}}, {}}, {.token = "secret"});
  for (const char* token : {"", "wrong"}) {
    Poller poller;
    Channel channel(poller, hub, {token});
    Call call(channel, collective::kTalkPath);
    for (const Time end = After(kPatience); !call.outcome() && Clock::now() < end;)
      poller.Poll(end);
    EXPECT_ERROR(call.outcome().value_or(absl::OkStatus()), kUnauthenticated, "token");
  }
  team.Run([](const Group& group, int /*node*/) { ExpectCount(group, 100'000); });
}

}  // namespace
}  // namespace rowfleet
