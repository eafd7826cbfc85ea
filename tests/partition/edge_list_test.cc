#include "partition/graph/input/edge_list.h"

#include "tests/support/files.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<Edge>> EdgesIn(const std::string& bytes) {
  const TempDir folder;
  return ReadEdgeList(folder.Write("edges", bytes));
}

TEST(EdgeList, IsReadAsToolsWriteIt) {
  for (const char* text : {"1 2\n3 4",
                           "1.0e+00 2.0e+00\n3.0 4.0",
                           ",from node,to node\n0,1,2\n,,\n1,3,4",
                           "1 2 0,5\n3 4 1,5",
                           "# SNAP\n1\t2\r\n\r\n3\t4\r\n",
                           "% KONECT\n1 2 0.5\n3 4 1\n",
                           "\xef\xbb\xbfsource,target\n1,2\n3, 4\n",
                           "\"a\";\"b\"\n\"1\";\"2\"\n3;4",
                           ",a,b\n0,1,2\n1,3,4",
                           "id,dst_id,src_id\n7,2,1\n8,4,3",
                           "1;2;0,5\n3;4;1,5",
                           "\ta\tb\n0\t1\t2\n1\t3\t4",
                           "\"from\" \"to\"\n\"1\" 1 2\n\"2\" 3 4",
                           "Source Id\tTarget Id\tw\n1\t2\t9\n3\t4\t",
                           "road\tsrc\tdst\nroute 66\t1\t2\n\t3\t4",
                           "from node to node\n1 2\n3 4",
                           "edge_id,a,b\n0,1,2\n1,3,4",
                           "tag,src,dst\n\"a,9\",1,2\nb,3,4",
                           "\t1\t\t2\n  3 4",
                           "1,\t2\n3,\t4",
                           "Exported on Monday\n\nsource,target\n1,2\n3,4",
                           "target,source,weight\n(id),(id),(kg)\n2,1,9\n4,3,9",
                           "note,src,dst\n\"two\nlines\",1,2\none,3,4",
                           "u,v,start,end\n1,2,5,6\n3,4,7,8",
                           "Source,Source ID,Target,Target ID\nann,1,bob,2\ncy,3,dee,4",
                           "Exported on Monday, at noon\nfrom,to\n1,2\n3,4",
                           "sep=|\na|b\n1|2\n3|4",
                           "1::2::5\n3::4::5",
                           ":END_ID,:START_ID,:TYPE\n2,1,KNOWS\n4,3,KNOWS",
                           "timestamp,visitorid,event,itemid\n9,1,view,2\n9,3,buy,4",
                           "5\n1 2\n3 4",
                           "a,b\n1,2\na,b\n3,4 # The last",
                           "1 2 {}\n3 4 {'a': 1, 'b': 2}",
                           "%%MatrixMarket matrix coordinate pattern general\n4 4 2\n1 2\n3 4"}) {
    EXPECT_THAT(Must(EdgesIn(text)), ElementsAre(Edge{1, 2}, Edge{3, 4})) << text;
  }
}

TEST(EdgeList, ABadLineIsReportedWithItsNumber) {
  EXPECT_ERROR(EdgesIn("1 2\n\n3\n"), kInvalidArgument, "edges\": line 3");
  EXPECT_ERROR(EdgesIn("1 2\na b\n"), kInvalidArgument, "line 2: \"a\"");
  EXPECT_ERROR(EdgesIn("1,2,9\n,4,9\n"), kInvalidArgument, "line 2: \"\"");
  EXPECT_ERROR(EdgesIn("1,2\n#N/A,4"), kInvalidArgument, "line 2: \"#N/A\"");
  EXPECT_ERROR(EdgesIn("1,2\n\"1,200\",4"), kInvalidArgument, "line 2");
  EXPECT_ERROR(EdgesIn("1\t2\t3\n6\t\t3\n4\t5\t3\n7\t8\t3"), kInvalidArgument, "line 2: \"\"");
  EXPECT_ERROR(EdgesIn("10 20 1\n12 2"), kInvalidArgument, "first line has 3 numbers, and others");
  EXPECT_ERROR(EdgesIn("1 2 1\n3 4 1\n5 6 1\n7 8"), kInvalidArgument, "line 4: it has 2 numbers");
  EXPECT_ERROR(EdgesIn("a b\n0 1 2"), kInvalidArgument, "has 3 cells, and the header has 2");
  EXPECT_ERROR(EdgesIn("id,a,b\n0,1,2"), kInvalidArgument, "\"id\" could be");
  EXPECT_ERROR(EdgesIn("1e+05,1.23457E+11"), kInvalidArgument,
               "\"1.23457E+11\" may have been rounded");
  EXPECT_ERROR(EdgesIn("%%MatrixMarket\n9 9 2\n1 2"), kInvalidArgument, "declares 2 entries");
  EXPECT_ERROR(EdgesIn("1 2.5\n"), kInvalidArgument, "line 1: \"2.5\"");
  EXPECT_ERROR(EdgesIn("1 2\n1 -2\n"), kInvalidArgument, "line 2: \"-2\"");
  EXPECT_ERROR(EdgesIn("0 1 2 3 4 5 6 7 8\n1 2 3 4 5 6 7 8 9"), kInvalidArgument, "edge to a line");
}

TEST(EdgeList, NoEdgeIsTakenForATitleAHeaderOrAComment) {
  for (const char* text :
       {"source,target\nDavid,Astrid\nDavid,Bob\nBob,Carl", "David,Astrid\nDavid,Bob\nBob,Carl",
        "source,target\nann,bob\nbob,42\ncy,7", "ann,bob,unknown\nbob,cy,0.5\ncy,dee,0.5",
        "src,dst\n\"%HP\",ann\n\"# 1 hit\",ann\nann,bob"}) {
    EXPECT_EQ(Must(EdgesIn(text)).size(), 3) << text;
  }
  EXPECT_THAT(Must(EdgesIn("src,dst\nann,12#1\nann,12#2")), ElementsAre(Edge{0, 1}, Edge{0, 2}));
  EXPECT_ERROR(EdgesIn("src,dst\n#ai,#ml\nbob,ann"), kInvalidArgument, "line 2: this could be a");
  EXPECT_ERROR(EdgesIn("src\tdst\ttitle\n0\t1\t\"Al\n1\t2\tok\n2\t3\t12\"\n3\t0\tx"),
               kInvalidArgument, "line 3: it looks like a row");
  EXPECT_ERROR(EdgesIn("transfer_id,from_account,to_account\n9,1,2"), kInvalidArgument,
               "seems to be about the sources");
  EXPECT_ERROR(EdgesIn("a 1 2 7\na 2 3 7\na 3 1 7"), kInvalidArgument, "seems to hold no nodes");
}

TEST(EdgeList, LinesAreWholeAcrossBlocks) {
  constexpr int kLines = 70'000;
  // With one of these, a block ends between "\r" and "\n".
  for (const int padding : {14, 15, 16}) {
    std::string text = "#" + std::string(padding, ' ') + "\n";
    for (int i = 0; i < kLines; ++i) text += Cat(1'000'000 + i, " 123456\r\n");
    const std::vector<Edge> edges = Must(EdgesIn(text));
    ASSERT_EQ(edges.size(), kLines);
    for (int i = 0; i < kLines; ++i) ASSERT_TRUE((edges[i] == Edge{1'000'000 + i, 123456})) << i;
    EXPECT_ERROR(EdgesIn(text + "x"), kInvalidArgument, Cat("line ", kLines + 2));
  }
}

TEST(EdgeList, IsReadFromNumPyInEitherShapeAndOrder) {
  for (const std::string& bytes :
       {Npy<int64_t>({1, 2, 3, 4, 5, 200}, {3, 2}), Npy<int32_t>({1, 3, 5, 2, 4, 200}, {2, 3}),
        With(Npy<int16_t>({1, 3, 5, 2, 4, 200}, {3, 2}), "False", "True "),
        With(Npy<double>({1, 2, 3, 4, 5, 200}, {2, 3}), "False", "True "),
        Npy<uint8_t>({1, 2, 3, 4, 5, 200}, {3, 2})}) {
    EXPECT_THAT(Must(EdgesIn(bytes)), ElementsAre(Edge{1, 2}, Edge{3, 4}, Edge{5, 200}));
  }
  EXPECT_ERROR(EdgesIn(Npy<int8_t>({1, 2, 3, -4}, {2, 2})), kInvalidArgument, "target of edge 1");
  EXPECT_ERROR(EdgesIn(Npy<float>({0x1p24, 2}, {1, 2})), kInvalidArgument, "source of edge 0");
  EXPECT_ERROR(EdgesIn(Npy<int8_t>({1, 2, 3}, {1, 3})), kInvalidArgument, "shape is [1, 3]");
}

}  // namespace
}  // namespace rowfleet
