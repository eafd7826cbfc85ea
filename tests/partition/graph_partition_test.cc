#include "rowfleet/graph_partition.h"

#include "partition/part_config.h"
#include "partition/seeded_random.h"
#include "tests/support/files.h"

namespace rowfleet {
namespace {

class GraphPartition : public ::testing::Test {
 protected:
  // Four rings of 100 nodes, which take turns in the ids, and an edge from each ring to the next.
  GraphPartition() {
    for (int node = 0; node < kNodes; ++node)
      ends_.insert(ends_.end(), {node, (node + 4) % kNodes});
    for (int ring = 0; ring < 4; ++ring) ends_.insert(ends_.end(), {ring, (ring + 1) % 4});
    options_.edges = folder_.Write("edges.npy", Npy(ends_, {kEdges, 2}));
  }

  absl::StatusOr<GraphPartitionReport> Run() {
    options_.out = folder_.Path(Cat("out", ++runs_));
    return PartitionGraph(options_);
  }

  IdList Ids(const std::string& name) const {
    return LoadNpy<int64_t>(options_.out + "/" + name + ".npy");
  }

  IdList WholeTable(const std::string& name) const {
    const PartConfig config = Must(PartConfig::Load(options_.out + "/graph.json"));
    IdList rows;
    for (int part = 0; part < config.book.partitions(); ++part) {
      for (const auto& [spec, stored] : Must(config.TablesOf(part))) {
        if (spec.name == name)
          std::ranges::copy(ReadRows<int64_t>(stored, Iota(stored.shape[0])),
                            std::back_inserter(rows));
      }
    }
    return rows;
  }

  static constexpr int kNodes = 400;
  static constexpr int kEdges = 404;
  const TempDir folder_;
  IdList ends_;
  GraphPartitionOptions options_{.parts = 4};
  int runs_ = 0;
};

TEST_F(GraphPartition, MetisFindsTheRingsAndChanceDoesNot) {
  const GraphPartitionReport metis = Must(Run());
  EXPECT_EQ(metis.cut_edges, 4);
  EXPECT_EQ(metis.node_imbalance, 1);
  options_.method = CutMethod::kRandom;
  const GraphPartitionReport random = Must(Run());
  EXPECT_NEAR(random.cut_edges, kEdges * 0.75, 40);
  EXPECT_EQ(random.node_imbalance, 1);
  const IdList first = Ids("new_node_id");
  ASSERT_OK(Run());
  EXPECT_EQ(Ids("new_node_id"), first);
}

TEST_F(GraphPartition, CapacitiesSetTheSizes) {
  options_.parts = 0;
  options_.capacities = {16, 0, 48, 16};
  for (const CutMethod method : {CutMethod::kMetis, CutMethod::kRandom, CutMethod::kStream}) {
    options_.method = method;
    const GraphPartitionReport report = Must(Run());
    for (int part = 0; part < 4; ++part) {
      EXPECT_NEAR(report.parts[part].nodes, 5 * options_.capacities[part],
                  0.4 * options_.capacities[part]);
    }
  }
}

TEST_F(GraphPartition, EverythingComesBackThroughTheMaps) {
  // Each row holds its own number.
  options_.node_features = {{folder_.Write("x.npy", Npy(Iota(kNodes), {kNodes}))}};
  options_.edge_features = {{folder_.Write("w.npy", Npy(Iota(kEdges), {kEdges, 1})), "weight"}};
  for (const auto& [parts, undirected] :
       {std::pair(1, false), std::pair(3, true), std::pair(260, false)}) {
    options_.parts = parts;
    options_.undirected = undirected;
    const GraphPartitionReport report = Must(Run());
    const IdList old_nodes = Ids("original_node_id");
    const IdList old_edges = Ids("original_edge_id");
    const IdList new_nodes = Ids("new_node_id");
    const IdList new_edges = Ids("new_edge_id");
    const IdList edges = Ids("edges");
    EXPECT_EQ(WholeTable("node~_N~x"), old_nodes);
    EXPECT_EQ(WholeTable("edge~_N:_E:_N~weight"), old_edges);
    for (int node = 0; node < kNodes; ++node) ASSERT_EQ(old_nodes[new_nodes[node]], node);

    const PartitionBook book = Must(PartConfig::Load(report.config)).book;
    const auto part_of = [&](const char* policy, int64_t id) {
      return book.FindPolicy(policy)->Locate(id).partition;
    };
    ASSERT_EQ(old_edges.size(), kEdges * (undirected ? 2 : 1));
    int64_t cut = 0;
    for (int64_t edge = 0; edge < std::ssize(old_edges); ++edge) {
      const int64_t listed = old_edges[edge];
      const int reversed = new_edges[listed] == edge ? 0 : 1;
      ASSERT_EQ(old_nodes[edges[2 * edge + reversed]], ends_[2 * listed]);
      ASSERT_EQ(old_nodes[edges[2 * edge + 1 - reversed]], ends_[2 * listed + 1]);
      ASSERT_EQ(part_of("edge", edge), part_of("node", edges[2 * edge + 1]));
      cut += reversed == 0 && part_of("edge", edge) != part_of("node", edges[2 * edge]);
    }
    EXPECT_EQ(report.cut_edges, cut);
  }
}

TEST_F(GraphPartition, SparseIdsAreNumberedInRisingOrder) {
  options_.edges = folder_.Write("e", "9000000000000 35\n35 70\n70 70\n70 35");
  options_.parts = 2;
  EXPECT_EQ(Must(Run()).nodes, 3);
  options_.node_features = {{folder_.Write("x.npy", Npy<int64_t>({35, 70, 9000000000000}, {3}))}};
  EXPECT_ERROR(Run(), kInvalidArgument, "pass --sparse-ids");
  options_.sparse_ids = true;
  EXPECT_EQ(Must(Run()).cut_edges, 1);
  const IdList old_nodes = Ids("original_node_id");
  EXPECT_EQ(WholeTable("node~_N~x"), old_nodes);
  const IdList pairs = Ids("node_id_pairs");
  for (int i = 0; i < 6; i += 2) EXPECT_EQ(old_nodes.at(pairs.at(i + 1)), pairs[i]);
}

TEST_F(GraphPartition, TinyGraphsOfAnyKindAreCut) {
  SeededRandom rng(1);
  for (int round = 0; round < 40; ++round) {
    options_.method = round % 2 == 0 ? CutMethod::kMetis : CutMethod::kStream;
    options_.nodes = 1 + rng.Below(12);
    options_.parts = 1 + rng.Below(5);
    IdList ends(2 * rng.Below(12));
    for (int64_t& end : ends) end = rng.Below(*options_.nodes);
    folder_.Write("edges.npy", Npy(ends, {std::ssize(ends) / 2, 2}));
    ASSERT_OK(Run());
    EXPECT_THAT(Ids("new_node_id"), ::testing::UnorderedElementsAreArray(Iota(*options_.nodes)));
  }
}

TEST_F(GraphPartition, BadInputIsRefusedAndLeavesNothing) {
  const std::string rows = folder_.Write("x.npy", Npy(Iota(402), {402}));
  options_.node_features = {{rows}};
  EXPECT_ERROR(Run(), kInvalidArgument, "x.npy\" has 402 rows, and the graph in");
  EXPECT_FALSE(std::filesystem::exists(options_.out));
  options_.nodes = 402;
  folder_.Write("out2/.rowfleet-unfinished/edges.npy", "left by a run that was killed");
  EXPECT_OK(Run());
  EXPECT_ERROR(PartitionGraph(options_), kAlreadyExists, "is not empty");
  EXPECT_EQ(WholeTable("node~_N~x").size(), 402);
  options_.edge_features = {{rows}};
  EXPECT_ERROR(Run(), kInvalidArgument, "has 404 edges");
  options_.edge_features = {{options_.edges, "a/b"}};
  EXPECT_ERROR(Run(), kInvalidArgument, "has a '~' or a '/'");
  options_.edge_features = {};
  options_.on_progress = [&](std::string_view step, double /*done*/) {
    if (step == "writing the node features") folder_.Write("x.npy", "");
  };
  EXPECT_ERROR(Run(), kAborted, "has changed");
  EXPECT_FALSE(std::filesystem::exists(options_.out));
  options_.node_features = {};
  options_.nodes = 399;
  EXPECT_ERROR(Run(), kInvalidArgument, "it has the id 399, and --nodes is 399");
  options_.capacities = {1, 2};
  EXPECT_ERROR(Run(), kInvalidArgument, "capacities");
}

TEST_F(GraphPartition, WhatIsTooLargeIsRefusedBeforeItIsAllocated) {
  options_.nodes = INT64_MAX;
  EXPECT_ERROR(Run(), kResourceExhausted, "of memory");
  options_.nodes = 10'000'000;
  options_.max_memory = 100 << 20;
  EXPECT_ERROR(Run(), kResourceExhausted, "and --max-memory is 100");
}

// Communities of 50 nodes that take turns in the ids. One edge in 20 leaves its own.
IdList CommunityEdges(int64_t nodes, int64_t edges) {
  SeededRandom rng(1);
  const int64_t communities = nodes / 50;
  IdList ends;
  for (int64_t edge = 0; edge < edges; ++edge) {
    const int64_t source = edge % nodes;
    const int64_t near = source % communities + communities * rng.Below(50);
    ends.insert(ends.end(), {source, rng.Below(20) == 0 ? int64_t(rng.Below(nodes)) : near});
  }
  return ends;
}

TEST_F(GraphPartition, StreamingTakesOverFromMetisAndFindsTheCommunities) {
  folder_.Write("edges.npy", Npy(CommunityEdges(4'000, 30'000), {30'000, 2}));
  const GraphPartitionReport metis = Must(Run());
  EXPECT_EQ(metis.method, CutMethod::kMetis);
  options_.max_memory = 49 << 20;
  const GraphPartitionReport stream = Must(Run());
  EXPECT_EQ(stream.method, CutMethod::kStream);
  EXPECT_THAT(stream.notes, ::testing::Contains(HasSubstr("too large for METIS")));
  EXPECT_LE(stream.cut_edges, 1.2 * metis.cut_edges);
  EXPECT_LE(stream.node_imbalance, 1.035);
  const IdList first = Ids("new_node_id");
  ASSERT_OK(Run());
  EXPECT_EQ(Ids("new_node_id"), first);
}

TEST_F(GraphPartition, EdgesAndMasksAreBalancedOnRequest) {
  // A quarter of the communities has all the training nodes, and most of the edges.
  constexpr int kMany = 2'000;
  IdList ends = CommunityEdges(kMany, 4 * kMany);
  std::vector<uint8_t> mask(kMany);
  for (int64_t node = 0; node < kMany; ++node) {
    mask[node] = node % 40 < 10 ? 1 : 0;
    for (int other = 1; mask[node] == 1 && other <= 20; ++other)
      ends.insert(ends.end(), {node, (node + 40 * other + (other == 1 ? 1 : 0)) % kMany});
  }
  folder_.Write("edges.npy", Npy(ends, {std::ssize(ends) / 2, 2}));
  options_.node_features = {{folder_.Write("train.npy", Npy(mask, {kMany}))}};
  EXPECT_GT(Must(Run()).edge_imbalance, 1.5);
  options_.balance = {"edges", "train"};
  options_.held_edges = 2'000;
  for (const CutMethod method : {CutMethod::kMetis, CutMethod::kStream}) {
    options_.method = method;
    const GraphPartitionReport report = Must(Run());
    EXPECT_LE(report.node_imbalance, 1.06);
    EXPECT_LE(report.edge_imbalance, 1.06);
    const IdList old_nodes = Ids("original_node_id");
    const auto first_part = std::span(old_nodes).first(report.parts[0].nodes);
    EXPECT_NEAR(std::ranges::count_if(first_part, [&](int64_t node) { return mask[node]; }),
                kMany / 16.0, kMany / 100.0);
    EXPECT_LE(report.imbalance.at("train"), 1.06);
  }
  options_.balance = {"test"};
  EXPECT_ERROR(Run(), kInvalidArgument, "--balance \"test\" is neither");
}

TEST_F(GraphPartition, TypesHaveIdsAndFeaturesOfTheirOwn) {
  options_.edges = "";
  options_.undirected = true;
  options_.edge_files = {
      {folder_.Write("rates", "user,film,time\nann,1,5\nbob,1,4\nbob,7,3"), "user:rates:film"},
      {folder_.Write("knows", "from\tto\nbob\tann\ncy\tann"), "user:knows:user"}};
  options_.node_features = {{folder_.Write("f", "id;genre\n7;war\n1;noir"), "genre", "film"}};
  options_.parts = 1;
  const GraphPartitionReport report = Must(Run());
  using Counts = std::map<std::string, int64_t>;
  EXPECT_EQ(report.node_types, (Counts{{"film", 2}, {"user", 3}}));
  EXPECT_EQ(report.edge_types,
            (Counts{{"film:rev_rates:user", 3}, {"user:knows:user", 4}, {"user:rates:film", 3}}));
  EXPECT_THAT(WholeTable("node~film~genre"), ElementsAre(0, 1));
  EXPECT_THAT(WholeTable("edge~film:rev_rates:user~time"), ElementsAre(5, 4, 3));
  EXPECT_THAT(Ids("nodes/film/original_node_id"), ElementsAre(1, 7));
  EXPECT_THAT(Ids("edges/user:rates:film/edges"), ElementsAre(1, 0, 0, 0, 0, 1));
  EXPECT_EQ(Must(ReadFile(options_.out + "/nodes/user/node_names.txt")), "bob\nann\ncy\n");
}

TEST_F(GraphPartition, ThePageGraphIsStreamedAlmostAsWellAsMetisCutsIt) {
  SKIP_WITHOUT_SHARED_DATA();
  options_.edges = SharedData("facebook/edges.csv");
  options_.node_features = {{SharedData("facebook/labels.csv")}};
  options_.parts = 8;
  const GraphPartitionReport metis = Must(Run());
  options_.method = CutMethod::kStream;
  options_.held_edges = metis.listed_edges / 10;
  EXPECT_LE(Must(Run()).cut_edges, 1.5 * metis.cut_edges);
}

TEST_F(GraphPartition, CoraIsCutAsWellAsGpmetisCutsIt) {
  SKIP_WITHOUT_SHARED_DATA();
  options_.edges = SharedData("cora/edges.txt");
  for (const auto& [parts, cut] : {std::pair(2, 189), std::pair(4, 325), std::pair(8, 548)}) {
    options_.parts = parts;
    const GraphPartitionReport report = Must(Run());
    EXPECT_LE(report.cut_edges, 1.1 * cut);
    EXPECT_LE(report.node_imbalance, 1.035);
  }
}

}  // namespace
}  // namespace rowfleet
