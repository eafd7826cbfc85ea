#include "rowfleet/network.h"

#include "tests/support/files.h"

namespace rowfleet {
namespace {

absl::StatusOr<Network> NetworkIn(const std::string& text, const std::string& name = "n.yaml") {
  const TempDir folder;
  return Network::Load(folder.Write(name, text));
}

void ExpectSameLinks(const Network& a, const Network& b) {
  ASSERT_EQ(a.size(), b.size());
  EXPECT_EQ(a.regions, b.regions);
  for (int from = 0; from < a.size(); ++from) {
    for (int to = 0; to < a.size(); ++to)
      ASSERT_TRUE(a.link(from, to) == b.link(from, to)) << from << " " << to;
  }
}

constexpr const char* kRegionsFile = R"(regions:
  - {name: rack, count: 2, devices: 2}
  - {name: home, devices: 1}
within: {delay_ms: 0, bandwidth_gbps: 100}
between: {delay_ms: 1, bandwidth_gbps: 10}
links:
  - {from: home, to: rack, delay_ms: 20, bandwidth_gbps: 0.05}
)";

TEST(NetworkFile, RegionsExpandToMatricesThatAreReadBack) {
  const Network network = Must(NetworkIn(kRegionsFile));
  EXPECT_THAT(network.regions, ElementsAre("rack_0", "rack_0", "rack_1", "rack_1", "home"));
  EXPECT_EQ(network.link(2, 3), (NetworkLink{0, 100}));
  EXPECT_EQ(network.link(1, 2), (NetworkLink{1, 10}));
  EXPECT_EQ(network.link(3, 4), (NetworkLink{1, 10}));
  EXPECT_EQ(network.link(4, 3), (NetworkLink{20, 0.05}));
  EXPECT_EQ(network.BandwidthOf(4), 0.05);
  ExpectSameLinks(Must(NetworkIn(network.ToJson())), network);
}

TEST(NetworkFile, AFaultInTheRegionsIsPlaced) {
  const auto with = [](const char* from, const char* to) {
    return NetworkIn(With(kRegionsFile, from, to));
  };
  EXPECT_ERROR(with("to: rack", "to: rak"), kInvalidArgument,
               "line 7, links[0].to: there is no region \"rak\"; the nearest is \"rack\"");
  EXPECT_ERROR(with("20", "-20"), kInvalidArgument, "line 7, links[0].delay_ms: the delay is -20");
  EXPECT_ERROR(with("0.05", ".nan"), kInvalidArgument, "line 7, links[0].bandwidth_gbps");
  EXPECT_ERROR(with("between", "#"), kInvalidArgument, "no link from \"rack\" to \"rack\"");
  EXPECT_ERROR(with("within", "#"), kInvalidArgument,
               "line 2, regions[0]: give the link \"within\"");
  EXPECT_ERROR(with("count: 2", "count: 4000"), kInvalidArgument, "at most 4096 devices");
  EXPECT_ERROR(with("devices: 1", "devices: 1e15"), kInvalidArgument, "line 3, regions[1].devices");
}

TEST(NetworkFile, AFaultInAMatrixIsPlaced) {
  const auto with = [](const char* from, const char* to) {
    return NetworkIn(
        With(R"({"delay_ms": [[0, 1], [2, null]], "bandwidth_gbps": [[0, 3], [4, 0]]})", from, to),
        "n.json");
  };
  EXPECT_EQ(Must(with("", "")).link(1, 0), (NetworkLink{2, 4}));
  EXPECT_ERROR(with("[4, 0]", "[4]"), kInvalidArgument,
               "n.json\", bandwidth_gbps[1]: expected one entry for each of the 2");
  EXPECT_ERROR(with(", [4, 0]", ""), kInvalidArgument, "bandwidth_gbps: expected one entry");
  EXPECT_ERROR(with("2", "-2"), kInvalidArgument, "delay_ms[1][0]: the delay is -2");
  EXPECT_ERROR(with("3", "0"), kInvalidArgument, "bandwidth_gbps[0][1]: the bandwidth is 0");
  EXPECT_ERROR(with("3", "NaN"), kInvalidArgument,
               "n.json\" is not JSON: parse error at line 1, column 58");
  EXPECT_ERROR(with("{", "{\"format\": 2, "), kFailedPrecondition, "format 2");
}

TEST(NetworkFile, TheExamplesAreThePublishedMatrices) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const char* name : {"datacenter", "spot", "universities", "regional", "worldwide"}) {
    ExpectSameLinks(Must(Network::Load(InSource(Cat("examples/networks/", name, ".yaml")))),
                    Must(Network::Load(SharedData(Cat("networks/", name, ".json")))));
  }
}

}  // namespace
}  // namespace rowfleet
