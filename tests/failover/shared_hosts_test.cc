// A fleet with two copies on the lines A, A, B, B. A peer with no features stands for one of the
// first release.
#include <list>

#include "net/wire/features.h"
#include "rowfleet/server.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class SharedHosts : public ::testing::Test {
 protected:
  static constexpr int kServers = 8;
  enum class Release { kFirst, kThis };

  SharedHosts() {
    for (int id = kServers / 2; id < kServers; ++id) config_.servers[id].host = "127.0.0.2";
  }
  void TearDown() override { Become(Release::kThis); }

  static void Become(Release release) {
    SetOwnFeaturesForTest(release == Release::kFirst ? std::optional(Features()) : std::nullopt);
  }

  void Start(int id, Release release) {
    servers_[id].reset();
    Become(release);
    servers_[id] =
        Must(Server::Start({.fleet = config_,
                            .server_id = id,
                            .threads = 1,
                            .coordinator = DefaultCoordinator(ports_.config()).ToString()}));
  }

  Table StartAll(Release release) {
    for (int id = 0; id < kServers; ++id) Start(id, release);
    return Must(Connect().CreateTable({.name = "t", .shape = {4}, .push_handler = {"add"}}));
  }

  const Client& Connect() {
    return clients_.emplace_back(Must(Client::Connect(config_, {.same_host = false})));
  }
  int PartitionAt(int id) const { return Must(Describe(config_, id)).partition(); }

  std::string Status() const {
    Program status(
        {Built("rowfleet"), "status", "--ip-config", folder_.Write("f", config_.ToString())});
    EXPECT_EQ(status.Wait(), 0);
    return status.output();
  }

  const TempDir folder_;
  const TestFleet ports_{{.partitions = 4, .start = false, .copies = 2}};  // And the coordinator.
  FleetConfig config_ = ports_.config();
  std::vector<std::unique_ptr<Server>> servers_{kServers};
  std::list<Client> clients_;
};

TEST_F(SharedHosts, ClientsOfEveryReleaseSurviveTheLossOfAHost) {
  const Table table = StartAll(Release::kThis);
  EXPECT_THAT(Status(), ::testing::Not(HasSubstr("warning")));
  EXPECT_OK(Verify(config_));
  ASSERT_OK(table.Push(Iota(4), Floats{1, 2, 3, 4}));
  for (int id = 0; id < kServers; ++id) {
    const v1::ServerInfo info = Must(Describe(config_, id));  // Its greeting has no features.
    EXPECT_EQ(info.addresses(info.server_id()), config_.servers[id].ToString());
    EXPECT_EQ(info.partition(), (info.server_id() / 2 - info.server_id() % 2 + 4) % 4);
    EXPECT_THAT(info.in_sync(), ::testing::Contains(info.server_id()));
  }
  Become(Release::kFirst);
  const Table old = Must(Connect().OpenTable("t"));

  for (int id = 0; id < kServers / 2; ++id) servers_[id].reset();
  ASSERT_OK(old.Push(Iota(4), Floats(4, 10)));
  ASSERT_OK(Must(Connect().OpenTable("t")).Push(Iota(4), Floats(4, 100)));
  Become(Release::kThis);
  ASSERT_OK(table.Push(Iota(4), Floats(4, 1000)));
  EXPECT_THAT(Must(Must(Connect().OpenTable("t")).Pull<float>(Iota(4))),
              ElementsAre(1111, 1112, 1113, 1114));
}

TEST_F(SharedHosts, AnUpgradedServerTakesOnThePlacementOfItsFleet) {
  const Table table = StartAll(Release::kFirst);
  ASSERT_OK(table.Push(Iota(4), Floats{1, 2, 3, 4}));
  for (const int id : {3, 0}) {
    Start(id, Release::kThis);
    EXPECT_EQ(PartitionAt(id), 0);
    ASSERT_TRUE(AwaitWhole(config_));
  }
  EXPECT_THAT(Must(table.Pull<float>(Iota(4))), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Status(), HasSubstr("warning: partitions 0, 2 have several copies on one host"));
}

TEST_F(SharedHosts, AServerWithAnotherPlacementIsToldSoAndStops) {
  StartAll(Release::kThis);
  for (const int id : {3, 0}) {
    Start(id, Release::kFirst);
    EXPECT_ERROR(servers_[id]->Wait(), kFailedPrecondition, "spreads the copies over the hosts");
    Start(id, Release::kThis);
    ASSERT_TRUE(AwaitWhole(config_));
  }
  EXPECT_OK(Verify(config_));
}

}  // namespace
}  // namespace rowfleet
