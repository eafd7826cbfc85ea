// Servers hold the graph, and clients sample it.
#include <filesystem>

#include "net/rpc/typed_call.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/preload.h"
#include "server/checkpoint/disk_thread.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/files.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// A copy of a folder of tests/data, which the test may damage.
std::string CopyOfParts(const std::string& data, const TempDir& folder) {
  std::filesystem::copy(InSource("tests/data/" + data), folder.Path(data),
                        std::filesystem::copy_options::recursive);
  return folder.Path(data) + "/";
}

// Each edge's source and target, by its id, as a sample of everything shows them.
std::vector<IdList> SampledEnds(const Graph& graph, size_t type, EdgeDirection direction) {
  SampleRequest request{.fanouts = {-1}, .direction = direction};
  for (const Policy& nodes : graph.node_types())
    request.nodes.push_back({Iota(nodes.rows()), nodes.name().substr(5)});
  const Subgraph::Edges edges = Must(graph.Sample(request)).edges[type];
  std::vector<IdList> ends(edges.ids.size());
  for (size_t i = 0; i < ends.size(); ++i)
    ends.at(edges.ids[i]) = {edges.sources[i], edges.targets[i]};
  return ends;
}

void ExpectEdges(const Graph& graph, size_t type, const std::vector<IdList>& wanted) {
  EXPECT_EQ(SampledEnds(graph, type, EdgeDirection::kIncoming), wanted);
  EXPECT_EQ(SampledEnds(graph, type, EdgeDirection::kOutgoing), wanted);
  const EdgeEnds ends =
      Must(graph.FindEdges(Iota(std::ssize(wanted)), graph.edge_types()[type].name().substr(5)));
  for (size_t id = 0; id < wanted.size(); ++id)
    EXPECT_THAT(wanted[id], ElementsAre(ends.sources[id], ends.targets[id]));
}

std::vector<IdList> ListedEnds(const std::string& path) {
  const StoredTensor list = Must(FindTensors(path))[0];
  std::vector<IdList> ends(list.shape[0]);
  for (int64_t id = 0; id < list.shape[0]; ++id) ends[id] = Must(list.ReadIntegers(id, 1));
  return ends;
}

v1::ServerInfo::Graph GraphAt(const FleetConfig& fleet, int server) {
  return Must(Describe(fleet, server)).graph();
}

class MarketGraph : public ::testing::TestWithParam<Path> {
 protected:
  const TempDir folder_;
  const std::string parts_ = CopyOfParts("market-3", folder_);
  TestFleet fleet_{{.partitions = 3, .flags = {"--part-config", parts_ + "market.json"}}};
  Client client_ = fleet_.Connect({.same_host = GetParam() == Path::kSameHost, .chunk_bytes = 72});
};

TEST_P(MarketGraph, HasTheEdgesThatDglSeesInEachOfItsFormats) {
  std::filesystem::rename(parts_ + "part1/graph.csc.dgl", parts_ + "part1/graph.dgl");
  std::filesystem::rename(parts_ + "part2/graph.csr.dgl", parts_ + "part2/graph.dgl");
  const Graph graph = Must(client_.OpenGraph());
  EXPECT_EQ(graph.name(), "market");
  const nlohmann::json wanted = LoadJson(parts_ + "edges.json");
  for (size_t type = 0; type < 3; ++type)
    ExpectEdges(graph, type, wanted[graph.edge_types()[type].name().substr(5)]);
  EXPECT_EQ(MappedShards() > 0, GetParam() == Path::kSameHost);
}

TEST_P(MarketGraph, GivesASampleWithItsFeaturesAtOnceOrLater) {
  const Graph graph = Must(client_.OpenGraph());
  const Table age = Must(graph.NodeFeature("age"))[0];
  const SampleRequest request{
      .nodes = {{{3, 15, 3}, "item"}}, .fanouts = {2, 2}, .seed = 5, .features = {age}};
  const Subgraph now = Must(graph.Sample(request));
  EXPECT_THAT(IdList(now.nodes[0].ids.begin(), now.nodes[0].ids.begin() + 3),
              ElementsAre(3, 15, 3));
  const IdList& users = now.nodes[2].ids;
  ASSERT_THAT(users, ::testing::Not(IsEmpty()));
  std::vector<std::byte> wanted(users.size() * SizeOf(age.dtype()));
  ASSERT_OK(age.Pull(users, {wanted.data(), age.dtype(), {std::ssize(users)}}));
  EXPECT_TRUE(std::ranges::equal(wanted, std::span(now.features[0].view.data(), wanted.size())));

  std::vector<Subgraph> later(20);
  std::vector<Future> futures;
  futures.reserve(later.size());
  for (Subgraph& out : later) futures.push_back(graph.SampleAsync(request, out));
  for (size_t i = 0; i < later.size(); ++i) {
    ASSERT_OK(futures[i].Wait());
    EXPECT_EQ(later[i].edges[1].ids, now.edges[1].ids);
  }
  ASSERT_OK(client_.Close());
  EXPECT_ERROR(graph.SampleAsync(request, later[0]).Wait(), kFailedPrecondition, "closed");
}

INSTANTIATE_TEST_SUITE_P(Over, MarketGraph, ::testing::Values(Path::kNetwork, Path::kSameHost));

TEST(TheServedGraph, OpensFromBothOfOurFormats) {
  for (const auto& [data, list] : {std::pair("partition_1", "/edges.npy"),
                                   {"partition_2", "/edges/user:rates:film/edges.npy"}}) {
    const std::string parts = InSource(Cat("tests/data/", data));
    const TestFleet fleet({.flags = {"--part-config", parts + "/graph.json"}});
    const Client client = fleet.Connect();
    ExpectEdges(Must(client.OpenGraph()), 0, ListedEnds(parts + list));
  }
}

TEST(TheServedGraph, NeedsItsFilesOnlyOnceItIsOpenedAndSaysWhatIsWrongWithThem) {
  const TempDir folder;
  const std::string parts = CopyOfParts("partition_2", folder);
  const std::string file = Must(ReadFile(parts + "part1/graph.dgl"));
  std::filesystem::remove(parts + "part1/graph.dgl");
  const TestFleet fleet({.flags = {"--part-config", parts + "graph.json"}});
  const Client client = fleet.Connect();
  EXPECT_EQ(GraphAt(fleet.config(), 0).state(), "unopened");
  EXPECT_EQ(GraphAt(fleet.config(), 0).bytes(), 0);
  EXPECT_ERROR(client.OpenGraph(), kFailedPrecondition, "part1/graph.dgl");
  EXPECT_EQ(GraphAt(fleet.config(), 1).state(), "failed");

  folder.Write("partition_2/part1/graph.dgl", file.substr(0, file.size() / 8 * 7));
  EXPECT_ERROR(client.OpenGraph(), kInvalidArgument, "cut short");
  folder.Write("partition_2/part1/graph.dgl", Must(ReadFile(parts + "part0/graph.dgl")));
  EXPECT_ERROR(client.OpenGraph(), kInvalidArgument, "for part 1, and the JSON says");
  folder.Write("partition_2/part1/graph.dgl", file);
  const nlohmann::json config = LoadJson(parts + "graph.json");
  nlohmann::json other = config;
  other["rowfleet"]["numbering"] = "another";
  folder.Write("partition_2/graph.json", other.dump());
  EXPECT_ERROR(client.OpenGraph(), kFailedPrecondition, "another partitioning");

  folder.Write("partition_2/graph.json", config.dump());
  EXPECT_OK(client.OpenGraph());
  EXPECT_EQ(GraphAt(fleet.config(), 1).state(), "loaded");
  EXPECT_ERROR(TestFleet({.partitions = 1}).Connect().OpenGraph(), kFailedPrecondition,
               "--part-config");
}

TEST(TheServedGraph, GivesOneSampleThroughFailoversWithNoFilesButThoseOfTheFirstServers) {
  const TempDir folder;
  const std::string parts = CopyOfParts("partition_1", folder);
  const TempDir other_machine;
  const std::string without_edges = CopyOfParts("partition_1", other_machine);
  std::filesystem::remove(without_edges + "edges.npy");
  TestFleet fleet({.start = false, .copies = 2});
  for (int id = 0; id < 4; ++id)
    fleet.Start(id, {"--part-config", (id % 2 == 0 ? parts : without_edges) + "graph.json"});
  const Client client = fleet.Connect({.same_host = false});
  const Graph graph = Must(client.OpenGraph());
  const Table weights = Must(client.CreateTable({.name = "w", .shape = {7}, .policy = "edge"}));
  ASSERT_OK(weights.Assign(Iota(7), Floats{1, 2, 3, 4, 5, 6, 7}));
  const auto sample_all_ways = [&] {
    std::vector<IdList> edges;
    for (int way = 0; way < 4; ++way) {
      SampleRequest request{.nodes = {{Iota(6)}}, .fanouts = {5}, .seed = 9, .replace = true};
      if (way % 2 == 1) request.direction = EdgeDirection::kOutgoing;
      if (way / 2 == 1) request.weights = {weights};
      edges.push_back(Must(graph.Sample(request)).edges[0].ids);
    }
    return edges;
  };
  ASSERT_OK(graph.Degrees({}, "", EdgeDirection::kOutgoing));
  const uint64_t plain_bytes = GraphAt(fleet.config(), PrimaryOf(fleet.config(), 0)).bytes();
  const auto has_both_directions = [&](int id) {
    return Eventually([&] { return GraphAt(fleet.config(), id).bytes() >= plain_bytes; });
  };
  for (const int id : {0, 3}) ASSERT_TRUE(has_both_directions(id));
  const std::vector<IdList> before = sample_all_ways();
  std::filesystem::remove(parts + "edges.npy");

  // Servers 0 and 3 hold partition 0. Each in turn is the only one that has its graph.
  for (const int victim : {0, 3}) {
    fleet.Kill(victim);
    EXPECT_EQ(sample_all_ways(), before);
    fleet.Start(victim, {"--part-config", without_edges + "graph.json"});
    ASSERT_TRUE(AwaitWhole(fleet.config()));
    ASSERT_TRUE(has_both_directions(victim));
  }
}

TEST(TheServedGraph, IsNotServedByACopyThatHasRejoinedWithAnotherPartitioning) {
  const TempDir folder;
  const std::string parts = CopyOfParts("partition_1", folder);
  TestFleet fleet({.flags = {"--part-config", parts + "graph.json"}, .copies = 2});
  const Client client = fleet.Connect({.same_host = false});
  const Graph graph = Must(client.OpenGraph());
  nlohmann::json other = LoadJson(parts + "graph.json");
  other["edge_map"]["_N:_E:_N"] = {{0, 2}, {2, 7}};
  folder.Write("partition_1/graph.json", other.dump());
  fleet.Kill(3);
  fleet.Start(3);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  ASSERT_TRUE(Eventually([&] { return GraphAt(fleet.config(), 3).state() == "failed"; }));
  EXPECT_THAT(GraphAt(fleet.config(), 3).error(), HasSubstr("otherwise than the fleet does"));
  fleet.Kill(0);
  EXPECT_ERROR(graph.Degrees(Iota(6)), kFailedPrecondition, "otherwise than the fleet does");
}

TEST(TheServedGraph, ThatIsSlowToReadHoldsUpNeitherPushesNorTheServersEnd) {
  const auto stalled = std::make_shared<std::atomic<int>>();
  DiskThread::SetHookForTest([stalled] {
    ++*stalled;
    while (true) pause();
  });
  {
    const EmbeddedFleet fleet([](ServerOptions& options) {
      ASSERT_OK(AddPartConfig(InSource("tests/data/partition_1/graph.json"), options));
    });
    const Client impatient = fleet.Connect({.timeout = std::chrono::seconds(1)});
    EXPECT_TRUE(Eventually([&] {
      EXPECT_ERROR(impatient.OpenGraph(), kDeadlineExceeded, "no progress");
      return *stalled == 2;
    }));
    EXPECT_EQ(GraphAt(fleet.config(), 0).state(), "loading");
    const Client client = fleet.Connect();
    EXPECT_OK(Must(client.CreateTable({.name = "t", .shape = {2}})).Push(Iota(2), Floats{1, 2}));
  }
  DiskThread::SetHookForTest(nullptr);
}

TEST(TheServedGraph, RefusesBadQueriesFromAStockClientAndGoesOn) {
  const TestFleet fleet(
      {.flags = {"--part-config", InSource("tests/data/partition_1/graph.json")}});
  const Client client = fleet.Connect();
  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  v1::RowsRequest good;
  good.mutable_header()->set_operation(v1::RowsRequest::OPERATION_GRAPH);
  good.mutable_header()->set_generation(Must(Describe(fleet.config(), 0)).generation());
  good.mutable_header()->mutable_graph()->set_query(v1::GraphRequest::QUERY_COUNT);
  good.mutable_header()->mutable_graph()->set_fanout(-1);
  good.set_rows(RawBytes(Iota(3)));
  const auto ask = [&](const std::function<void(v1::RowsRequest&, v1::GraphRequest&)>& change) {
    v1::RowsRequest request = good;
    change(request, *request.mutable_header()->mutable_graph());
    return Must(Invoke(channel, Method<v1::RowsRequest, v1::RowsReply>{kExchangePath}, {request},
                       {After(kPatience)}));
  };
  const auto refusal = [&](auto change) { return ask(change).header().message(); };
  EXPECT_THAT(refusal([](auto& all, auto&) { all.set_rows(RawBytes(IdList{3})); }),
              HasSubstr("node 3 is outside"));
  EXPECT_THAT(refusal([](auto& all, auto&) { all.set_rows("odd"); }), HasSubstr("3 bytes"));
  EXPECT_THAT(refusal([](auto&, auto& query) { query.set_disjoint(true); }),
              HasSubstr("2 numbers"));
  EXPECT_THAT(refusal([](auto&, auto& query) { query.set_edge_type(1); }), HasSubstr("edge type"));
  EXPECT_THAT(refusal([](auto&, auto& query) { query.set_fanout(1LL << 40); }),
              HasSubstr("fanout"));
  EXPECT_THAT(refusal([](auto&, auto& query) { query.clear_query(); }), HasSubstr("no query"));
  EXPECT_THAT(refusal([](auto&, auto& query) {
                query.mutable_index()->set_order(v1::GraphIndexKey::ORDER_TIME);
              }),
              HasSubstr("0 tables"));
  EXPECT_EQ(ask([](auto&, auto&) {}).rows(),
            RawBytes(Must(Must(client.OpenGraph()).Degrees(Iota(3)))));
}

}  // namespace
}  // namespace rowfleet
