#include "net/services/link_probe.h"
#include "rowfleet/network.h"
#include "tests/support/files.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class PlanCommand : public ::testing::Test {
 protected:
  std::vector<std::string> Placing(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"plan", "placement", "--network", network_, "--gradient-gb=0.25",
                                 "--activation-gb=1"});
    return flags;
  }

  const TempDir folder_;
  const std::string network_ = folder_.Write("n.yaml", R"(
regions: [{name: "</text><script>&", devices: 2}, {name: b, devices: 2}, {name: far, devices: 1}]
within: {delay_ms: 0, bandwidth_gbps: 8}
between: {delay_ms: 0, bandwidth_gbps: 0.1}
links: [{between: ["</text><script>&", b], delay_ms: 0, bandwidth_gbps: 1}])");
};

TEST_F(PlanCommand, BalancesFromAListOrANetwork) {
  const auto parts = [](const std::string& flag) {
    return RunForJson({"plan", "balance", "--size=100", flag});
  };
  EXPECT_EQ(Must(parts("--bandwidths=0, 0,0,?,?"))["parts"], IdList({0, 0, 0, 50, 50}));
  EXPECT_EQ(Must(parts("--network=" + network_))["parts"], IdList({25, 25, 25, 25, 0}));
  EXPECT_ERROR(parts("--bandwidths=1,nan"), kInvalidArgument, "peer 1 is \"nan\"");
  EXPECT_ERROR(parts("--bandwidths=1,,2"), kInvalidArgument, "peer 1 is \"\"");
  EXPECT_ERROR(parts("--bandwidths=1,-2"), kInvalidArgument, "peer 1 is -2");
}

TEST_F(PlanCommand, PlacesAndDrawsAndPricesItsOwnOutput) {
  std::filesystem::create_symlink(folder_.Write("p.svg", "old"), folder_.Path("link"));
  const nlohmann::json plan =
      Must(RunForJson(Placing({"--stages=2", "--svg", folder_.Path("link")})));
  EXPECT_EQ(plan["cost"], 4);
  EXPECT_EQ(plan["data_parallel"], 2);
  EXPECT_EQ(plan["spare"], IdList({4}));
  EXPECT_EQ(plan["gain"], 1);
  EXPECT_THAT(
      Must(ReadFile(folder_.Path("p.svg"))),
      AllOf(HasSubstr(">&lt;/text&gt;&lt;script&gt;&amp;<"), ::testing::Not(HasSubstr("<script"))));
  EXPECT_EQ(Must(RunForJson(Placing({"--evaluate", folder_.Write("p.json", plan.dump())})))["cost"],
            4);

  const std::string crossed = folder_.Write("crossed.yaml", "- [0, 2]\n- [3, 1]");
  const nlohmann::json priced = Must(RunForJson(Placing({"--evaluate", crossed})));
  EXPECT_EQ(priced["cost"], 18);
  EXPECT_EQ(priced["bottleneck"]["part"], "pipeline");
  EXPECT_EQ(priced["optimal_order"]["cost"], 4);
  EXPECT_ERROR(RunForJson(Placing({"--evaluate", crossed, "--stages=3"})), kInvalidArgument,
               "has 2 stages of 2");
}

TEST_F(PlanCommand, TheRandomMethodGivesItsMeanAndRunningMinimum) {
  const nlohmann::json plan = Must(RunForJson(Placing({"--stages=2", "--method=random"})));
  const std::vector<double> least = plan["random"]["running_minimum"];
  EXPECT_EQ(least.size(), 5000);
  EXPECT_TRUE(std::is_sorted(least.rbegin(), least.rend()));
  EXPECT_EQ(least.back(), plan["cost"]);
  // Four in five have the far device, for 180. The rest cost 4, 16.25 and 18 equally often.
  EXPECT_NEAR(plan["random"]["mean"], 0.8 * 180 + 0.2 * 12.75, 4);
}

TEST(Probe, WritesANetworkThatBothPlannersRead) {
  const TempDir folder;
  TestFleet fleet({.partitions = 3});
  const std::vector<std::string> command = {Built("rowfleet"),    "probe",          "--ip-config",
                                            fleet.ip_config(),    "--seconds=0.02", "--out",
                                            folder.Path("n.json")};
  Program probe(command);
  ASSERT_EQ(probe.Wait(), 0) << probe.errors();
  const Network network = Must(Network::Load(command.back()));
  EXPECT_EQ(network.device_names.at(2), fleet.config().servers[2].ToString());
  EXPECT_GT(network.link(2, 1).delay_ms, 0);
  EXPECT_EQ(Must(RunForJson({"plan", "balance", "--size=9", "--network", command.back()}))["parts"]
                .size(),
            3);
  EXPECT_EQ(Must(RunForJson({"plan", "placement", "--stages=3", "--gradient-gb=1",
                             "--activation-gb=1", "--network", command.back()}))["stages"]
                .size(),
            3);

  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  v1::MeasureRequest request;
  request.set_server_id(3);
  EXPECT_ERROR(Invoke(channel, kMeasure, {request}, {After(kPatience)}), kInvalidArgument,
               "server 3 of 3");
  fleet.Kill(1);
  Program failed(command);
  EXPECT_EQ(failed.Wait(), 1);
  EXPECT_THAT(failed.errors(), HasSubstr("server 1 at"));
}

}  // namespace
}  // namespace rowfleet
