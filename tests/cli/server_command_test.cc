#include <csignal>

#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class ServerCommand : public ::testing::Test {
 protected:
  Program Start(const std::string& ip_config, int id, const std::vector<std::string>& flags = {},
                std::vector<std::string> environment = {}) {
    std::vector<std::string> command = {Built("rowfleet"), "server", Cat("--server-id=", id),
                                        "--ip-config", folder_.Write(Cat(++files_), ip_config)};
    command.insert(command.end(), flags.begin(), flags.end());
    return Program(command, std::move(environment));
  }

  static void ExpectFails(Program&& program, const std::string& words) {
    EXPECT_EQ(program.Wait(), 1);
    EXPECT_THAT(program.errors(), HasSubstr(words));
  }

  int Port(int index) const { return ports_.config.servers[index].port; }
  std::string Line(int index) const { return Cat("127.0.0.1 ", Port(index), "\n"); }

  TempDir folder_;
  LoopbackFleet ports_ = Must(LoopbackFleet::Reserve(3));
  int files_ = 0;
};

// An address that is kept for documentation. These tests end before anything would dial it.
constexpr const char* kElsewhere = "203.0.113.7";

TEST_F(ServerCommand, SaysWhatIsWrongWithItsInput) {
  ExpectFails(Start(Line(0) + "127.0.0.1 port\n", 0), "line 2: \"port\"");
  ExpectFails(Start(Line(0), 1), "server id 1 is outside [0, 1)");
  ExpectFails(Start(Line(0), 0, {"--client-timeout=0.5"}), "client timeout");
  ExpectFails(Start(Line(0), 0, {"--token-file", folder_.Write("token", "\n")}), "token is empty");
  EXPECT_EQ(Start(Line(0), 0, {"--max-memory=lots"}).Wait(), 2);
}

TEST_F(ServerCommand, FindsItsIdByItsHost) {
  const std::string config =
      folder_.Write("config", Line(0) + Line(1) + Cat("localhost ", Port(2)));
  const auto start = [&](const char* host) {
    return Program({Built("rowfleet"), "server", "--ip-config", config, "--host", host});
  };
  ExpectFails(start("127.0.0.1"), "has 2 servers with the host");
  ExpectFails(start("other"), "has 0 servers with the host");
  EXPECT_TRUE(start("LocalHost").AwaitOutput("server 2 of 3 listens"));
}

TEST_F(ServerCommand, RefusesAPortThatIsInUse) {
  Program first = Start(Line(0), 0);
  ASSERT_TRUE(first.AwaitOutput("is serving"));
  ExpectFails(Start(Line(0), 0), Cat("port ", Port(0), " on 127.0.0.1 is already in use"));
  first.Signal(SIGTERM);
  EXPECT_EQ(first.Wait(), 0);
}

TEST_F(ServerCommand, OffersBindForAnAddressThatIsNotThisHosts) {
  const std::string config = Cat(kElsewhere, " ", Port(0));
  ExpectFails(Start(config, 0), "is not an address of this host; check the server id");
  const Program bound = Start(config, 0, {"--bind", "127.0.0.1"});
  EXPECT_TRUE(bound.AwaitOutput("is serving"));
}

TEST_F(ServerCommand, RefusesToSpanHostsWithNoToken) {
  ExpectFails(Start(Line(0) + kElsewhere, 0), "or pass --insecure");
}

TEST_F(ServerCommand, ServersWithDifferentIpConfigsBothSaySo) {
  Program first = Start(Line(0) + Line(1), 0);
  Program second = Start(Line(0) + Line(1) + Line(2), 1);
  ExpectFails(std::move(first), "different ip_configs");
  ExpectFails(std::move(second), "different ip_configs");
}

TEST_F(ServerCommand, AStrayProcessIsToldAndTheFleetGoesOn) {
  const Program serving = Start(Line(0), 0, {}, {"ROWFLEET_TOKEN=right"});
  ASSERT_TRUE(serving.AwaitOutput("is serving"));
  ExpectFails(Start(Line(0) + Line(1), 1, {}, {"ROWFLEET_TOKEN=right"}), "different ip_configs");
  ExpectFails(Start(Line(0) + Line(1), 1, {}, {"ROWFLEET_TOKEN=wrong"}), "not the fleet's");
  EXPECT_ERROR(Client::Connect(ports_.config, {.token = "right"}), kFailedPrecondition,
               "different ip_configs: the first lists 3 servers and the second 1");
  EXPECT_OK(Client::Connect(ports_.config.servers[0], {.token = "right"}));
}

TEST_F(ServerCommand, ServesByHostNameAndOverIpv6) {
  if (!BindTcp({"::1", Port(1)}).ok()) GTEST_SKIP() << "this host has no IPv6 loopback";
  const std::string text = Cat("localhost:", Port(0), "\n[::1]:", Port(1), "\n");
  const Program first = Start(text, 0);
  const Program second = Start(text, 1);
  const Client client = Must(Client::Connect(Must(FleetConfig::Parse(text))));
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {2}, .initializer = Constant{1}}));
  EXPECT_EQ(Must(table.CountNonzero()), 2);
}

}  // namespace
}  // namespace rowfleet
