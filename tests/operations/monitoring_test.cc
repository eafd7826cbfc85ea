#include <future>

#include "net/services/health.h"
#include "tests/support/files.h"
#include "tests/support/scrape.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class Watched : public ::testing::Test {
 protected:
  explicit Watched(int copies = 1)
      : ports_(Must(LoopbackFleet::Reserve(1, 2))),
        fleet_({.partitions = 1,
                .flags = {Cat("--metrics-port=", ports_.config.servers[0].port)},
                .copies = copies}) {}

  // -1 if there is none.
  double Metric(const std::string& name, const std::string& labels = "", int server = 0) const {
    const Samples all = Must(Scrape("http://" + ports_.config.servers[server].ToString()));
    const auto found = all.find(Cat("rowfleet_", name, "{server=\"", server, "\",partition=\"0\"",
                                    labels.empty() ? "" : ",", labels, "}"));
    return found == all.end() ? -1 : found->second;
  }

  const LoopbackFleet ports_;
  TestFleet fleet_;
};

TEST_F(Watched, RowsBytesAndLatenciesAreCountedByTableAndOperation) {
  const Client client = fleet_.Connect({.same_host = false});
  const Table table = Must(client.CreateTable({.name = "a\"} 1 \\", .shape = {10, 2}}));
  const auto of = [](const char* operation) {
    return Cat(R"(table="a\"} 1 \\",operation=")", operation, "\"");
  };
  ASSERT_OK(table.Push(Iota(3), Floats(6)));
  for (int i = 0; i < 2; ++i) ASSERT_OK(table.Pull<float>(Iota(5)));
  EXPECT_TRUE(Eventually([&] { return Metric("rows_total", of("pull")) == 10; }));
  EXPECT_EQ(Metric("bytes_total", of("pull")), 80);
  EXPECT_EQ(Metric("rows_total", of("push")), 3);
  EXPECT_EQ(Metric("bytes_total", of("push")), 24);
  EXPECT_EQ(Metric("request_seconds_bucket", of("pull") + ",le=\"250\""), 2);
  EXPECT_GT(Metric("request_seconds_sum", of("pull")), 0);
  EXPECT_EQ(Metric("table_bytes", R"(table="a\"} 1 \\")"), 80);
  EXPECT_GT(Metric("resident_bytes"), 1 << 20);

  // Pulls from shared memory never reach the server, and are reported by the client.
  Client near = fleet_.Connect();
  const Table mapped = Must(near.OpenTable(table.name()));
  int rows = 10;
  for (int after_mapping = 0; after_mapping < 2; rows += 4) {
    ASSERT_OK(mapped.Pull<float>(Iota(4)));
    after_mapping += MappedShards();
  }
  ASSERT_OK(near.Close());
  EXPECT_TRUE(Eventually([&] {
    return Metric("rows_total", of("pull")) + Metric("rows_total", of("same_host_pull")) == rows;
  }));

  ASSERT_OK(client.DeleteTable(table.name()));
  EXPECT_EQ(Metric("rows_total", of("pull")), -1);
}

TEST_F(Watched, KeysAdmissionsEvictionsAndExpirationsAreCounted) {
  const Client client = fleet_.Connect();
  const Table full = Must(client.CreateTable({.name = "full",
                                              .shape = {0, 2},
                                              .push_handler = {"adagrad", {{"lr", 0.1}}},
                                              .keyed = KeyedOptions{.capacity = 4}}));
  const Table brief =
      Must(client.CreateTable({.name = "brief", .shape = {0}, .keyed = KeyedOptions{.ttl = 0.01}}));
  ASSERT_OK(client.CreateTable({.name = "dense", .shape = {3}}));
  ASSERT_OK(full.Push(Iota(7), Floats(14)));
  ASSERT_OK(brief.Push(Iota(2), Floats(2)));
  EXPECT_TRUE(Eventually([&] { return Metric("key_expirations_total", R"(table="brief")") == 2; }));
  EXPECT_EQ(Metric("table_keys", R"(table="full")"), 4);
  EXPECT_EQ(Metric("key_admissions_total", R"(table="full")"), 7);
  EXPECT_EQ(Metric("key_evictions_total", R"(table="full")"), 3);
  EXPECT_EQ(Metric("table_keys", R"(table="dense")"), -1);

  const nlohmann::json status = Must(RunForJson({"status", "--ip-config", fleet_.ip_config()}));
  const auto named = [&](const char* list, const char* name) {
    for (const nlohmann::json& table : status[list]) {
      if (table["name"] == name) return table;
    }
    return nlohmann::json::object();
  };
  EXPECT_EQ(named("tables", "full")["shape"], (Shape{4, 2}));
  EXPECT_EQ(named("tables", "full")["total_bytes"], 64);
  EXPECT_EQ(named("keyed_tables", "full")["evictions"], 3);
  EXPECT_EQ(named("keyed_tables", "brief")["expirations"], 2);
  EXPECT_EQ(status["keyed_tables"].size(), 2);
  Program text({Built("rowfleet"), "status", "--ip-config", fleet_.ip_config()});
  EXPECT_EQ(text.Wait(), 0);
  EXPECT_THAT(text.output(), HasSubstr("admissions"));
}

TEST_F(Watched, ABarrierShowsWhomItWaitsFor) {
  const Client early = fleet_.Connect(Member(0, 2));
  const Client late = fleet_.Connect(Member(1, 2));
  auto waiting = std::async(std::launch::async, [&] { return early.Barrier(); });
  EXPECT_TRUE(Eventually([&] { return Metric("barrier_waiters") == 1; }));
  EXPECT_EQ(Metric("clients"), 2);
  const nlohmann::json barriers =
      Must(RunForJson({"status", "--ip-config", fleet_.ip_config()}))["barriers"];
  EXPECT_OK(late.Barrier());
  EXPECT_OK(waiting.get());
  ASSERT_EQ(barriers.size(), 1);
  EXPECT_EQ(barriers[0]["job"], "test");
  EXPECT_THAT(barriers[0]["waiting_for"].get<std::string>(), HasSubstr("1"));
  EXPECT_EQ(Metric("barrier_waiters"), 0);
  EXPECT_EQ(Metric("barrier_wait_seconds_count"), 2);
  EXPECT_GE(Metric("barrier_wait_seconds_sum"), barriers[0]["seconds"].get<double>());
}

TEST_F(Watched, AWatchShowsRates) {
  const Client client = fleet_.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {10, 2}}));
  const auto watch = [&](const char* format) {
    Program status({Built("rowfleet"), "status", "--ip-config", fleet_.ip_config(), "--watch",
                    "--interval=0.5", "--count=1", format});
    do {
      EXPECT_OK(table.Push(Iota(4), Floats(8)));
    } while (status.IsRunning());
    EXPECT_EQ(status.Wait(), 0) << status.errors();
    return status.output();
  };
  const nlohmann::json traffic = nlohmann::json::parse(watch("--json"))["traffic"].at(0);
  EXPECT_EQ(traffic["operation"], "push");
  EXPECT_DOUBLE_EQ(traffic["rows_per_s"], 4 * traffic["requests_per_s"].get<double>());
  EXPECT_DOUBLE_EQ(traffic["bytes_per_s"], 8 * traffic["rows_per_s"].get<double>());
  EXPECT_THAT(watch("--json=false"), HasSubstr("rows_per_s"));
}

class WatchedPair : public Watched {
 protected:
  WatchedPair() : Watched(2) {}
};

TEST_F(WatchedPair, AFailoverIsCounted) {
  ASSERT_TRUE(AwaitWhole(fleet_.config()));
  const int first = PrimaryOf(fleet_.config(), 0);
  const int second = 1 - first;
  EXPECT_EQ(Metric("copies_in_sync", "", first), 2);
  EXPECT_GE(Metric("replication_lag_entries", Cat("backup=\"", second, "\""), first), 0);
  EXPECT_EQ(Metric("failovers_total", "", first), 0);
  EXPECT_EQ(Metric("in_sync", "", second), 1);
  fleet_.Kill(first);
  EXPECT_TRUE(Eventually([&] { return Metric("primary", "", second) == 1; }));
  EXPECT_EQ(Metric("failovers_total", "", second), 1);
}

TEST(Health, AServerIsAliveBeforeItIsInSync) {
  const TempDir folder;
  TestFleet fleet({.flags = {"--token-file=" + folder.Write("token", "secret")}, .start = false});
  const auto check = [&](const char* flag) {
    return Program({Built("rowfleet"), "health", flag, fleet.config().servers[0].ToString()})
        .Wait();
  };
  EXPECT_EQ(check("--in-sync=false"), 1);
  fleet.Start(0);
  EXPECT_EQ(check("--in-sync=false"), 0);
  EXPECT_EQ(check("--in-sync"), 1);
  fleet.Start(1);
  EXPECT_TRUE(Eventually([&] { return check("--in-sync") == 0; }));
  EXPECT_ERROR(CheckHealth(fleet.config().servers[0], {}, "happy", After(kPatience)), kNotFound,
               "in-sync");
}

TEST(Grpcurl, ListsDescribesAndCalls) {
  const std::string program = InSource("build/tools/bin/grpcurl");
  if (!std::filesystem::exists(program)) GTEST_SKIP() << "no grpcurl";
  const TestFleet fleet({.partitions = 1, .copies = 2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  const std::string server = fleet.config().servers[0].ToString();
  const auto run = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {program, "-plaintext"});
    Program grpcurl(arguments);
    EXPECT_EQ(grpcurl.Wait(), 0) << grpcurl.errors();
    return grpcurl.output();
  };
  EXPECT_THAT(run({server, "describe"}), AllOf(HasSubstr("rpc Exchange"), HasSubstr("rpc Check")));
  EXPECT_THAT(run({"-d", R"({"service": "in-sync"})", server, "grpc.health.v1.Health/Check"}),
              HasSubstr("\"SERVING\""));
  EXPECT_THAT(run({server, "rowfleet.v1.Fleet/Describe"}), HasSubstr(server));
  EXPECT_THAT(run({DefaultCoordinator(fleet.config()).ToString(), "list"}),
              AllOf(HasSubstr("grpc.health.v1.Health"), ::testing::Not(HasSubstr("Rows"))));
}

}  // namespace
}  // namespace rowfleet
