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
  for (const CutMethod method : {CutMethod::kMetis, CutMethod::kRandom}) {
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
  options_.edge_features = {{rows, "a/b"}};
  EXPECT_ERROR(Run(), kInvalidArgument, "has a '~' or a '/'");
  options_.edge_features = {};
  options_.on_progress = [&](std::string_view step, double /*done*/) {
    if (step == "writing the node features") folder_.Write("x.npy", "");
  };
  EXPECT_ERROR(Run(), kAborted, "has changed");
  EXPECT_FALSE(std::filesystem::exists(options_.out));
  options_.node_features = {};
  options_.nodes = 399;
  EXPECT_ERROR(Run(), kInvalidArgument, "edge 395 is from 395 to 399");
  options_.capacities = {1, 2};
  EXPECT_ERROR(Run(), kInvalidArgument, "capacities");
}

TEST_F(GraphPartition, WhatIsTooLargeIsRefusedBeforeItIsAllocated) {
  options_.nodes = INT64_MAX;
  EXPECT_ERROR(Run(), kOutOfRange, "--method random can take it");
  options_.method = CutMethod::kRandom;
  EXPECT_ERROR(Run(), kResourceExhausted, "of memory");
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
