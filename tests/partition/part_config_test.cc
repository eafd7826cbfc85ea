#include "partition/part_config.h"

#include "tensor/files/dgl_tensors.h"
#include "tests/support/files.h"

namespace rowfleet {
namespace {

class PartConfigs : public ::testing::Test {
 protected:
  absl::StatusOr<PartConfig> Load(const std::string& keys) const {
    return PartConfig::Load(
        folder_.Write("g.json", Cat(R"({"num_parts": 2, "num_nodes": 11, "num_edges": 9,
        "part-0": {"node_feats": "n", "edge_feats": "e"},
        "part-1": {"node_feats": ")",
                                    folder_.Path("n"), R"(", "edge_feats": "e"}, )", keys, "}")));
  }

  void WriteFeature(const std::string& key, const Shape& shape) const {
    folder_.Write("e", DglFileHeader(0));
    folder_.Write("n", DglFileHeader(1) + DglTensorHeader(key, DType::kInt8, shape) +
                           std::string(*ByteSize(DType::kInt8, shape), 'x'));
  }

  const TempDir folder_;
  // The order of the type ids is not that of the names.
  const std::string typed_ = R"("ntypes": {"A": 1, "B": 0}, "etypes": {"A:r:B": 0},
      "node_map": {"B": [[0, 3], [5, 7]], "A": [[3, 5], [7, 11]]}, "edge_map": {"A:r:B": [[0, 4], [4, 9]]})";
};

TEST_F(PartConfigs, TypesAreOrderedByTheirIds) {
  const PartConfig config = Must(Load(typed_));
  EXPECT_EQ(Must(config.book.ToHomogeneous("node~A", 3)), 8);
  WriteFeature("A/x", {4, 3});
  EXPECT_EQ(Must(config.TablesOf(1)).at(0).spec,
            (TableSpec{"node~A~x", DType::kInt8, {6, 3}, "node~A"}));
  EXPECT_ERROR(config.TablesOf(0), kInvalidArgument,
               "/n\": its shape is [4, 3], and by the node_map part 0 has 2 rows");
  WriteFeature("C/x", {4});
  EXPECT_ERROR(config.TablesOf(1), kNotFound, "\"C/x\" in");
}

TEST_F(PartConfigs, OlderFormsAreRead) {
  WriteFeature("x", {7});
  for (const char* maps :
       {R"("node_map": [4, 11], "edge_map": [9, 9])",
        R"("node_map": {"_N": [4, 11]}, "edge_map": {"_N:_E:_N": [9, 9]})",
        R"("node_map": [[0, 4], [4, 11]], "edge_map": [[0, 9], [9, 9]], "ntypes": {"_N": 0})"}) {
    const PartConfig config = Must(Load(maps));
    EXPECT_EQ(Must(config.TablesOf(1)).at(0).spec,
              (TableSpec{"node~_N~x", DType::kInt8, {11}, "node~_N"}));
    EXPECT_EQ(Must(config.book.FindPolicy("edge")).RowsIn(0), 9);
  }
}

TEST_F(PartConfigs, ATypeMayHaveSlashesAndBeAbsentFromAPart) {
  const PartConfig config = Must(Load(R"("ntypes": {"/a/b": 0, "/a": 1}, "etypes": {"/a:/r:/a": 0},
      "node_map": {"/a/b": [[-1, -1], [4, 11]], "/a": [[0, 4], [11, 11]]},
      "edge_map": {"/a:/r:/a": [[0, 9], [9, 9]]})"));
  WriteFeature("/a/b/x", {7});
  EXPECT_EQ(Must(config.TablesOf(1)).at(0).spec,
            (TableSpec{"node~/a/b~x", DType::kInt8, {7}, "node~/a/b"}));
}

TEST_F(PartConfigs, AFaultIsPlaced) {
  const auto with = [&](const char* from, const char* to) { return Load(With(typed_, from, to)); };
  EXPECT_ERROR(with("[5, 7]", "[5, 4]"), kInvalidArgument,
               "g.json\", node_map.B[1][1]: expected 5 or more");
  EXPECT_ERROR(with("[5, 7]", "[4, 6]"), kInvalidArgument, "\"B\" has [4, 6) in partition 1");
  EXPECT_ERROR(with("[7, 11]", "[7, 12]"), kInvalidArgument, "hold 12 ids, and num_nodes is 11");
  EXPECT_ERROR(with(", [4, 9]", ""), kInvalidArgument, "edge_map.A:r:B: expected a range for each");
  EXPECT_ERROR(with("A:r:B", "r"), kInvalidArgument, "etypes.r: an edge type is SRC:REL:DST");
  EXPECT_ERROR(with("\"A\": 1", "\"A\": 0"), kInvalidArgument, "has the same id");
  EXPECT_ERROR(with("\"A\": 1, ", ""), kInvalidArgument, "node_map.A: this type is not in");
  EXPECT_ERROR(Load(R"("node_map": "node_map.npy")"), kInvalidArgument, "expected the ranges");
  EXPECT_ERROR(Load(typed_ + R"(, "rowfleet": {"format": 3})"), kFailedPrecondition, "upgrade");
}

TEST_F(PartConfigs, Format1StillOpens) {
  const PartConfig config = Must(PartConfig::Load(InSource("tests/data/partition_1/graph.json")));
  const IdList old_ids = LoadNpy<int64_t>(InSource("tests/data/partition_1/original_node_id.npy"));
  for (int part = 0; part < 2; ++part) {
    const std::vector<PartConfig::Table> tables = Must(config.TablesOf(part));
    ASSERT_EQ(tables.size(), 3);
    EXPECT_EQ(tables[1].spec, (TableSpec{"node~_N~odd", DType::kBool, {6}, "node~_N"}));
    EXPECT_EQ(tables[2].spec.name, "edge~_N:_E:_N~w");
    for (int row = 0; row < 3; ++row) {
      const int64_t node = old_ids[3 * part + row];
      EXPECT_THAT(ReadRows<float>(tables[0].rows, {row}), ElementsAre(2 * node, 2 * node + 1));
      EXPECT_THAT(ReadRows<uint8_t>(tables[1].rows, {row}), ElementsAre(node % 2));
    }
  }
}

}  // namespace
}  // namespace rowfleet
