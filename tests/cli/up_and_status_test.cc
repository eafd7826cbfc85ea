#include <csignal>
#include <nlohmann/json.hpp>

#include "base/text_file.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

using nlohmann::json;

class Up : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(Program({Built("rowfleet"), "status", "--ip-config", ip_config_, "--wait=50"}).Wait(),
              0);
  }

  json Status() const {
    Program status({Built("rowfleet"), "status", "--ip-config", ip_config_, "--json"});
    status.Wait();
    return json::parse(status.output());
  }

  TempDir folder_;
  const std::string ip_config_ = folder_.Path("my fleet; $(x).txt");
  const std::vector<std::string> command_ = {Built("rowfleet"), "up", "--ip-config", ip_config_,
                                             "--partitions=2"};
  Program up_{command_};
};

TEST_F(Up, StatusShowsServersAndTables) {
  const Client client = Must(Client::Connect(ip_config_));
  ASSERT_OK(client.CreateTable({"say \"hi\"", DType::kFloat16, {10, 4}}));
  const json status = Status();
  ASSERT_EQ(status["servers"].size(), 2);
  const json& second = status["servers"][1];
  EXPECT_EQ(second["id"], 1);
  EXPECT_EQ(second["partition"], 1);
  EXPECT_EQ(second["state"], "primary");
  EXPECT_EQ(second["address"], client.fleet().servers[1].ToString());
  EXPECT_EQ(second["bytes"], 40);
  EXPECT_EQ(status["tables"][0]["name"], "say \"hi\"");
  EXPECT_EQ(status["tables"][0]["shape"], json({10, 4}));
  Program text({Built("rowfleet"), "status", "--ip-config", ip_config_});
  EXPECT_EQ(text.Wait(), 0);
  EXPECT_THAT(text.output(), AllOf(HasSubstr("primary"), HasSubstr("float16")));
}

TEST_F(Up, SigtermLeavesNoProcessBehind) {
  const json servers = Status()["servers"];
  up_.Signal(SIGTERM);
  EXPECT_EQ(up_.Wait(), 0);
  for (const json& server : servers) EXPECT_FALSE(IsAlive(server["pid"]));
  EXPECT_EQ(Status()["servers"][0]["state"], "down");
  EXPECT_EQ(Program({Built("rowfleet"), "status", "--ip-config", ip_config_}).Wait(), 1);
}

TEST_F(Up, SigkillLeavesNoProcessBehind) {
  const json servers = Status()["servers"];
  up_.Signal(SIGKILL);
  for (const json& server : servers)
    EXPECT_TRUE(Eventually([&] { return !IsAlive(server["pid"]); }));
}

TEST_F(Up, AKilledServerIsStartedAgainAndShownAsLost) {
  const pid_t old = Status()["servers"][1]["pid"];
  ASSERT_EQ(kill(old, SIGKILL), 0);
  json server;
  EXPECT_TRUE(Eventually([&] {
    server = Status()["servers"][1];
    return server["detail"] == "restarted empty: its rows are lost";
  }));
  EXPECT_NE(server["pid"], old);
  EXPECT_EQ(server["state"], "down");
}

TEST_F(Up, OverwritesNeitherARunningFleetsFileNorARealOne) {
  const std::string running = Must(ReadFile(ip_config_));
  EXPECT_EQ(Program(command_).Wait(), 1);
  EXPECT_EQ(Must(ReadFile(ip_config_)), running);
  const std::string real = folder_.Write("real.txt", "203.0.113.7\n");
  EXPECT_EQ(Program({Built("rowfleet"), "up", "--ip-config", real, "--partitions=1"}).Wait(), 1);
  EXPECT_EQ(Must(ReadFile(real)), "203.0.113.7\n");
}

TEST_F(Up, FailsWhenAServerCannotStart) {
  Program again({Built("rowfleet"), "up", "--ip-config", ip_config_});
  EXPECT_EQ(again.Wait(), 1);
  EXPECT_THAT(again.errors(), HasSubstr("already in use"));
  EXPECT_EQ(Status()["servers"][0]["state"], "primary");
}

TEST(Bench, ReportsEachPathBesideItsFloor) {
  Program bench({Built("rowfleet"), "bench", "--json", "--rows=1000", "--width=2", "--seconds=0"});
  ASSERT_EQ(bench.Wait(), 0) << bench.errors();
  const json report = json::parse(bench.output());
  ASSERT_EQ(report["results"].size(), 16);
  for (const json& line : report["results"]) {
    EXPECT_DOUBLE_EQ(line["ratio"], line["ms"].get<double>() / line["floor_ms"].get<double>());
  }
  EXPECT_EQ(report["servers"][1]["shard_bytes"], 4000);
}

TEST(Bench, CountsACrowdsPushesThroughAFailover) {
  Program bench({Built("rowfleet"), "bench", "--clients=8", "--json", "--width=2", "--seconds=0"});
  ASSERT_EQ(bench.Wait(), 0) << bench.errors();
  const json crowd = json::parse(bench.output())["crowd"];
  EXPECT_EQ(crowd["clients"], 8);
  EXPECT_GT(crowd["pause_seconds"], 0);
  EXPECT_GT(crowd["most_threads"], 2);
}

TEST(Bench, ReportsABackupBesideOneCopyAndItsPauses) {
  if (kSanitized) GTEST_SKIP() << "it waits out four faults, as the failover tests do";
  Program bench({Built("rowfleet"), "bench", "--backups", "--json", "--rows=1000", "--width=2",
                 "--seconds=0"});
  ASSERT_EQ(bench.Wait(), 0) << bench.errors();
  const json report = json::parse(bench.output());
  ASSERT_EQ(report["results"].size(), 13);
  EXPECT_EQ(report["results"][12]["operation"], "rejoin");
  EXPECT_EQ(report["pauses"].size(), 6);
  EXPECT_LT(report["save"]["increment_bytes"], report["save"]["bytes"]);
}

}  // namespace
}  // namespace rowfleet
