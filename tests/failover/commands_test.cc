// Fleets with backups, as users start them.
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

bool IsListening(const Address& address) {
  return absl::IsAlreadyExists(BindTcp(address).status());
}

TEST(WithBackups, UpRestartsAKilledServerWhichRejoins) {
  const TempDir folder;
  const std::string ip_config = folder.Path("fleet");
  Program up({Built("rowfleet"), "up", "--ip-config", ip_config, "--partitions=2", "--copies=2"});
  const auto whole = [&] {
    Program status({Built("rowfleet"), "status", "--ip-config", ip_config, "--json", "--wait=50"});
    EXPECT_EQ(status.Wait(), 0) << up.errors();
    return nlohmann::json::parse(status.output())["servers"];
  };
  const auto column = [](const nlohmann::json& servers, const char* key) {
    std::string cells;
    for (const nlohmann::json& server : servers) cells += server[key].dump();
    return cells;
  };
  const nlohmann::json before = whole();
  EXPECT_EQ(column(before, "partition"), "0110");
  EXPECT_EQ(column(before, "state"), R"("primary""backup""primary""backup")");
  EXPECT_TRUE(before[1]["lag"].is_number());
  EXPECT_THAT(up.errors(), HasSubstr("tables take 2 times their size"));

  const Client client = Must(Client::Connect(ip_config));
  const Table table = Must(client.CreateTable({.name = "t", .shape = {2}}));
  ASSERT_EQ(kill(before[0]["pid"], SIGKILL), 0);
  EXPECT_OK(table.Push(Iota(2), Floats{1, 2}));
  EXPECT_TRUE(up.AwaitOutput("server 0 has taken over partition 0"));
  EXPECT_TRUE(Eventually([&] { return column(whole(), "state") == column(before, "state"); }));

  // One that was asked to stop comes back too, and a restart that fails stops nothing.
  std::filesystem::rename(ip_config, folder.Path("moved"));
  ASSERT_EQ(kill(before[1]["pid"], SIGTERM), 0);
  EXPECT_TRUE(up.AwaitOutput("server 1 has ended, and will be started again"));
  std::filesystem::rename(folder.Path("moved"), ip_config);
  EXPECT_NE(whole()[1]["pid"], before[1]["pid"]);
  EXPECT_OK(Verify(client.fleet()));

  up.Signal(SIGTERM);
  EXPECT_EQ(up.Wait(), 0);
  EXPECT_FALSE(IsListening(DefaultCoordinator(client.fleet())));
  EXPECT_TRUE(std::filesystem::is_empty(*GetEnv("XDG_STATE_HOME") + "/rowfleet"));
}

class ByHand : public ::testing::Test {
 protected:
  Program Start(int id, const std::string& flag = "--threads=1") const {
    return Program(
        {Built("rowfleet"), "server", "--ip-config", ip_config_, Cat("--server-id=", id), flag},
        {"DGL_NUM_SERVER=2", "ROWFLEET_TOKEN=s3cret"});
  }

  Client Connect(int rank) const {
    ClientOptions options = Member(rank, 2);
    options.token = "s3cret";
    return Must(Client::Connect(ip_config_, options));
  }

  TempDir folder_;
  const LoopbackFleet ports_ = Must(LoopbackFleet::Reserve(1, 2));
  const std::string ip_config_ = folder_.Write("fleet", ports_.config.ToString());
};

TEST_F(ByHand, ServerZerosCoordinatorOutlivesItAndEndsWithTheFleet) {
  Program first = Start(0, "--num-clients=2");
  Program second = Start(1);
  Client early = Connect(0);
  ASSERT_OK(early.CreateTable({.name = "t", .shape = {1}, .initializer = Constant{3}}));
  first.Signal(SIGKILL);
  first.Wait();
  // The file names only the server that is down.
  Client late = Connect(1);
  EXPECT_EQ(late.fleet(), ports_.config);
  EXPECT_THAT(Must(Must(late.OpenTable("t")).Pull<float>(Iota(1))), ElementsAre(3));
  EXPECT_OK(early.Close());
  EXPECT_OK(late.Close());
  EXPECT_EQ(second.Wait(), 0);
  EXPECT_TRUE(Eventually([&] { return !IsListening(DefaultCoordinator(ports_.config)); }));
}

TEST_F(ByHand, ServersThatDisagreeSaySo) {
  const std::string store = "--coordinator=" + ports_.config.servers[0].ToString();
  for (const std::string& flag : {std::string("--min-copies=2"), store}) {
    Program first = Start(0);
    Program second = Start(1, flag);
    for (Program* server : {&first, &second}) {
      EXPECT_EQ(server->Wait(), 1);
      EXPECT_THAT(server->errors(), HasSubstr("has " + flag.substr(0, flag.find('='))));
    }
  }
  Program alone = Start(1, "--min-copies=3");
  EXPECT_EQ(alone.Wait(), 1);
  EXPECT_THAT(alone.errors(), HasSubstr("outside [1, 2]"));
}

}  // namespace
}  // namespace rowfleet
