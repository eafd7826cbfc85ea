// Connections that are cut, and servers that are late, stalled, killed and restarted.
#include <csignal>
#include <future>
#include <random>

#include "tests/support/proxy.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// Server 0 is behind a proxy, which has the address that the ip_config gives.
class CutConnections : public ::testing::Test {
 protected:
  CutConnections() { fleet_.Start(0, {Cat("--bind=127.0.0.1:", PortOf(hidden_port_))}); }

  Table MakeCounters(const Client& client, Shape shape) {
    return Must(
        client.CreateTable({.name = "t", .shape = std::move(shape), .push_handler = {"add"}}));
  }

  UniqueFd hidden_port_ = Must(BindTcp({"127.0.0.1", 0}));
  TestFleet fleet_{{.partitions = 1, .start = false}};
  Proxy proxy_{fleet_.config().servers[0].port, PortOf(hidden_port_)};
};

TEST_F(CutConnections, APushThatWasAppliedButNotAnsweredCountsOnce) {
  const Client client = fleet_.Connect();
  const Table table = MakeCounters(client, {1});
  const IdList id = {0};
  const Floats one = {1};
  ASSERT_OK(table.Push(id, one));
  const auto mapped = MapFirstTable(fleet_);

  proxy_.LoseReplies();
  const Future push = table.PushAsync(id, one);
  ASSERT_TRUE(Eventually([&] { return TallyIn(*mapped) == 2; }));
  EXPECT_FALSE(push.IsDone());
  proxy_.Cut();
  EXPECT_OK(push.Wait());
  EXPECT_THAT(Must(table.Pull<float>(id)), ElementsAre(2));
}

TEST_F(CutConnections, LongCallsSurviveCutAfterCut) {
  const Client client = fleet_.Connect({.same_host = false, .chunk_bytes = 4096});
  const Table table = MakeCounters(client, {2000, 32});
  std::mt19937 random(1);
  Floats expected(2000 * size_t{32});
  proxy_.CutEvery(400'000);
  for (int round = 0; round < 12; ++round) {
    IdList ids(2500);
    for (int64_t& id : ids) {
      id = random() % 10 == 0 ? 7
                              : static_cast<int64_t>(random() % 2000);  // Id 7 takes many messages.
      for (int i = 0; i < 32; ++i) ++expected[id * 32 + i];
    }
    ASSERT_OK(table.Push(ids, Floats(ids.size() * 32, 1)));
    ASSERT_TRUE(Must(table.Pull<float>(Iota(2000))) == expected);
  }
  EXPECT_GT(proxy_.cuts(), 10);
}

TEST_F(CutConnections, TheRepeatsOfAnIdGetItsRow) {
  const Client client = fleet_.Connect({.same_host = false, .chunk_bytes = 4096});
  const auto rows_of = [](const IdList& ids) {
    Floats rows;
    for (const int64_t id : ids) rows.insert(rows.end(), 100, static_cast<float>(id + 1));
    return rows;
  };
  const Table table = MakeCounters(client, {1000, 100});
  ASSERT_OK(table.Push(Iota(1000), rows_of(Iota(1000))));
  std::mt19937 random(1);
  proxy_.CutEvery(150'000);
  for (int round = 0; round < 3; ++round) {
    IdList ids(3000);
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % (1 + random() % 1000));
    ASSERT_TRUE(Must(table.Pull<float>(ids)) == rows_of(ids));
  }
  EXPECT_GT(proxy_.cuts(), 2);
}

TEST_F(CutConnections, ACreateThatWasMadeButNotAnsweredSaysThatItCreated) {
  const Client client = fleet_.Connect();
  ASSERT_OK(client.ListTables());
  proxy_.LoseReplies();
  auto creating = std::async(std::launch::async, [&] {
    return client.CreateTable({.name = "t", .shape = {1}}, IfExists::kError);
  });
  EXPECT_TRUE(Eventually([&] { return MappedShards(fleet_.server(0).pid()) == 1; }));
  proxy_.Cut();
  EXPECT_TRUE(Must(creating.get()).created());
}

TEST_F(CutConnections, MembersStayAndTheirBarrierHolds) {
  const Client first = fleet_.Connect(Member(0, 2));
  const Client second = fleet_.Connect(Member(1, 2));
  proxy_.CutEvery(5000);
  for (int round = 0; round < 100; ++round) {
    auto other = std::async(std::launch::async, [&] { return second.Barrier(); });
    EXPECT_OK(first.Barrier());
    ASSERT_OK(other.get());
  }
  EXPECT_GT(proxy_.cuts(), 2);
}

TEST(Faults, ConnectWaitsForServersThatStartLate) {
  TestFleet fleet({.start = false});
  const ClientOptions brief{.connect_timeout = Duration(500)};
  EXPECT_ERROR(Client::Connect(fleet.config(), brief), kDeadlineExceeded, "not ready after 0.5 s");
  auto by_file = std::async(std::launch::async, [&] { return fleet.Connect(); });
  auto by_address = std::async(std::launch::async,
                               [&] { return Must(Client::Connect(fleet.config().servers[1])); });
  fleet.Start(0);
  EXPECT_TRUE(Eventually([&] {
    return Failed(Client::Connect(fleet.config(), brief).status(), StatusCode::kDeadlineExceeded,
                  "waits for server 1");
  }));
  fleet.Start(1);
  EXPECT_OK(by_file.get().ListTables());
  EXPECT_EQ(by_address.get().fleet(), fleet.config());
}

TEST(Faults, ANameThatDoesNotResolveIsWaitedForAndNamed) {
  // The C library refuses this name by itself, and asks no name server.
  const FleetConfig fleet{{{"no such name", 1}}};
  EXPECT_ERROR(Client::Connect(fleet, {.connect_timeout = std::chrono::seconds(1)}),
               kDeadlineExceeded, "cannot resolve");
}

class KilledServer : public ::testing::TestWithParam<int> {};

TEST_P(KilledServer, FailsCallsInTimeAndReportsTheLossOnceRestarted) {
  const int victim = GetParam();
  TestFleet fleet;
  const Client client = fleet.Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {2}, .initializer = Constant{1}}));
  const IdList lost = {victim};
  const IdList kept = {1 - victim};
  const Floats one = {1};
  ASSERT_OK(table.Pull<float>(Iota(2)));
  fleet.Kill(victim);

  // Calls that queue up behind one another share the promised ten seconds.
  const Time promised = After(std::chrono::seconds(10));
  auto creating = std::async(std::launch::async,
                             [&] { return client.CreateTable({.name = "u", .shape = {2}}); });
  const Future queued = table.PushAsync(lost, one);
  EXPECT_ERROR(table.Push(lost, one), kUnavailable, Cat("push to \"t\": server ", victim));
  EXPECT_ERROR(queued.Wait(), kUnavailable, "none of them twice");
  EXPECT_ERROR(table.Pull<float>(lost), kUnavailable, "unreachable");
  EXPECT_ERROR(creating.get(), kUnavailable, fleet.config().servers[victim].ToString());
  EXPECT_LT(Clock::now(), promised);

  fleet.Start(victim);
  EXPECT_ERROR(table.Pull<float>(lost), kDataLoss, Cat("partition ", victim, " are lost"));
  EXPECT_ERROR(table.Push(lost, one), kDataLoss, "restarted");
  EXPECT_ERROR(client.CreateTable({.name = "t", .shape = {2}}), kDataLoss, "restarted");
  EXPECT_THAT(Must(table.Pull<float>(kept)), ElementsAre(1));

  // A client that never saw the old rows is not given fresh ones either.
  const absl::StatusOr<Client> later = Client::Connect(fleet.config());
  EXPECT_ERROR(later.ok() ? Must(later->OpenTable("t")).Pull<float>(lost).status() : later.status(),
               kDataLoss, "restarted");

  // Once the other has been restarted too, nothing is left to clean by hand.
  fleet.Kill(1 - victim);
  fleet.Start(1 - victim);
  ASSERT_TRUE(Eventually([&] { return Client::Connect(fleet.config()).ok(); }));
  const Client fresh = fleet.Connect();
  EXPECT_TRUE(Must(fresh.CreateTable({.name = "t", .shape = {2}})).created());
  EXPECT_ERROR(table.Push(kept, one), kDataLoss, "the fleet has been restarted");
  EXPECT_ERROR(client.Barrier(), kDataLoss, "the fleet has been restarted");
}

INSTANTIATE_TEST_SUITE_P(Servers, KilledServer, ::testing::Values(0, 1));

TEST(Faults, AStalledServerTimesCallsOutAndAPushReachesEachRowAtMostOnce) {
  TestFleet fleet;
  const Client client = fleet.Connect({.timeout = std::chrono::seconds(2)});
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {40'000, 128}, .push_handler = {"add"}}));
  const IdList ids = Iota(20'000, 20'000);
  const Floats ones(ids.size() * 128, 1);
  ASSERT_OK(table.Push(ids, ones));
  fleet.server(1).Pause();
  EXPECT_ERROR(table.Push(ids, ones), kDeadlineExceeded, "no progress for 2 s");
  // By now its lease has run out, so its memory is not read either.
  EXPECT_ERROR(table.Pull<float>(IdList{20'000}), kDeadlineExceeded, "server 1");
  fleet.server(1).Signal(SIGCONT);
  ASSERT_OK(table.Push(ids, ones));
  const auto [least, most] = std::ranges::minmax(Must(table.Pull<float>(ids)));
  EXPECT_GE(least, 2);
  EXPECT_LE(most, 3);
}

TEST(Faults, AClientClosesWhileAServerIsStalled) {
  TestFleet fleet({.partitions = 1});
  Client client = fleet.Connect({.timeout = std::chrono::seconds(2)});
  const Table table = Must(client.CreateTable({.name = "t", .shape = {40'000, 128}}));
  const Floats ones(40'000 * size_t{128}, 1);
  ASSERT_OK(table.Push(Iota(40'000), ones));
  fleet.server(0).Pause();
  table.PushAsync(Iota(40'000), ones);
  EXPECT_ERROR(client.Close(), kDeadlineExceeded, "no progress");
}

TEST(Faults, AServerStopsWhileAClientIsStalledInTheMiddleOfAPull) {
  TestFleet fleet({.partitions = 1});
  ASSERT_OK(fleet.Connect().CreateTable({"rows", DType::kInt32, {4, 4 << 20}}));
  const std::unique_ptr<Program> reader = fleet.StartActor("drain", 0, 1);
  ASSERT_TRUE(reader->AwaitOutput("pulled"));
  reader->Pause();
  fleet.server(0).Signal(SIGTERM);
  EXPECT_EQ(fleet.server(0).Wait(), 0);
}

}  // namespace
}  // namespace rowfleet
