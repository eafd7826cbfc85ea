// Fleets whose servers have different features, as during an upgrade.
#include "net/wire/features.h"

#include <fcntl.h>

#include "base/text_file.h"
#include "client/connection/control_client.h"
#include "net/rpc/typed_call.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// Two partitions with a backup each. Server 3 backs up server 0, and server 1 backs up server 2.
class FeatureGates : public ::testing::Test {
 protected:
  void Start(std::set<int> old_servers) {
    old_servers_ = std::move(old_servers);
    fleet_.emplace(
        [this](const ServerOptions& options) {
          Features features = {kFeatureGates};
          if (!old_servers_.contains(options.server_id)) {
            features.insert(features.end(), {"novelty", kKeyedTables});
          }
          SetOwnFeaturesForTest(features);
        },
        2);
    client_ = fleet_->Connect();
    table_ = Must(client_->CreateTable({.name = "t", .shape = {2}, .push_handler = {"add"}}));
  }

  void TearDown() override { SetOwnFeaturesForTest(); }

  void Restart(int id) {
    fleet_->Stop(id);
    fleet_->Start(id);
  }

  absl::Status Require(const std::string& feature) {
    const ClientOptions options{.observer = true};
    const std::unique_ptr<Session> session = Must(Session::Join(fleet_->config(), {}, options));
    ConnectionPool connections(fleet_->config(), {});
    return ControlClient(options, *session, connections).RequireFeature(feature);
  }

  bool IsAlone(int primary) {
    return Must(Describe(fleet_->config(), primary)).in_sync_size() == 1;
  }

  std::set<int> old_servers_;
  std::optional<EmbeddedFleet> fleet_;
  std::optional<Client> client_;
  std::optional<Table> table_;
};

TEST_F(FeatureGates, AFeatureIsRefusedByNameUntilTheLastBackupHasIt) {
  Start({3});
  EXPECT_OK(Require(kFeatureGates));
  EXPECT_ERROR(Require("novelty"), kUnimplemented, "server 3 lacks the feature \"novelty\"");
  EXPECT_ERROR(Require("unheard of"), kUnimplemented, "server 0 lacks");
  ASSERT_OK(table_->Push(IdList{0, 1}, Floats{1, 2}));

  // The refusal has enabled nothing, so the old release may still come back.
  Restart(3);
  ASSERT_TRUE(AwaitWhole(fleet_->config()));
  old_servers_.clear();
  Restart(3);
  ASSERT_TRUE(AwaitWhole(fleet_->config()));
  EXPECT_OK(Require("novelty"));
  EXPECT_OK(Require("novelty"));
  EXPECT_OK(Verify(fleet_->config()));
  EXPECT_THAT(Must(table_->Pull<float>(IdList{0, 1})), ElementsAre(1, 2));
}

TEST_F(FeatureGates, AKeyedTableWaitsForTheLastServerAndThenKeepsOlderOnesOut) {
  Start({1});
  const TableSpec spec{.name = "keyed", .shape = {0}, .keyed = KeyedOptions()};
  EXPECT_ERROR(client_->CreateTable(spec), kUnimplemented,
               "server 1 lacks the feature \"keyed_tables\"");
  EXPECT_EQ(Must(client_->ListTables()).size(), 1);
  old_servers_.clear();
  Restart(1);
  ASSERT_TRUE(AwaitWhole(fleet_->config()));
  EXPECT_OK(Must(client_->CreateTable(spec)).Push(IdList{-1, 1}, Floats{1, 2}));
  old_servers_ = {1};
  Restart(1);
  EXPECT_ERROR(fleet_->server(1).Wait(), kUnimplemented, "\"keyed_tables\"");
}

TEST_F(FeatureGates, AnEnabledFeatureKeepsAnOlderServerOutThroughAFailover) {
  Start({});
  ASSERT_OK(Require("novelty"));
  old_servers_ = {0, 1};
  Restart(1);
  EXPECT_ERROR(fleet_->server(1).Wait(), kUnimplemented, "server 1 lacks the feature \"novelty\"");
  fleet_->Stop(1);
  fleet_->Stop(0);
  ASSERT_OK(table_->Push(IdList{0, 1}, Floats{1, 2}));
  fleet_->Start(0);
  EXPECT_ERROR(fleet_->server(0).Wait(), kUnimplemented, "server 0 lacks the feature \"novelty\"");
  fleet_->Stop(0);
  EXPECT_TRUE(IsAlone(3) && IsAlone(2));
  EXPECT_OK(Require("novelty"));  // Servers that hold no copy are not waited for.
}

// With server 0 down, nobody answers the old server's greeting, so its primary must refuse it.
TEST_F(FeatureGates, APrimaryRefusesAnOlderJoinerThatNobodyHasWarned) {
  Start({});
  ASSERT_OK(Require("novelty"));
  fleet_->Stop(0);
  fleet_->Stop(1);
  ASSERT_OK(table_->Push(IdList{0, 1}, Floats{1, 2}));
  old_servers_ = {1};
  const TempDir folder;
  const std::string log = folder.Write("log", "");
  const UniqueFd usual_log(dup(STDERR_FILENO));
  dup2(UniqueFd(open(log.c_str(), O_WRONLY)).get(), STDERR_FILENO);
  fleet_->Start(1);
  const bool refused = Eventually(
      [&] { return Must(ReadFile(log)).find("may not join partition 1") != std::string::npos; });
  dup2(usual_log.get(), STDERR_FILENO);
  EXPECT_TRUE(refused);
  EXPECT_TRUE(IsAlone(2));
}

TEST(AMethodThatAServerLacks, IsAClearError) {
  const EmbeddedFleet fleet([](const ServerOptions&) {});
  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  constexpr Method<v1::Greeting, v1::ServerInfo> kFuture{"/rowfleet.v1.Fleet/Future"};
  EXPECT_ERROR(Invoke(channel, kFuture, {v1::Greeting()}, {After(std::chrono::seconds(30))}),
               kUnimplemented, "older release");
}

}  // namespace
}  // namespace rowfleet
