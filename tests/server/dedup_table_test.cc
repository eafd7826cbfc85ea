#include "server/storage/dedup_table.h"

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

using Verdict = DedupTable::Verdict;
constexpr ClientId kClient{1};

TEST(DedupTable, KnowsEachChunkByItself) {
  DedupTable dedup_table;
  dedup_table.Record({kClient, 5, 1}, 0);
  EXPECT_EQ(dedup_table.Check({kClient, 5, 1}), Verdict::kDuplicate);
  EXPECT_EQ(dedup_table.Check({kClient, 5, 0}), Verdict::kNew);
  EXPECT_EQ(dedup_table.Check({kClient, 4, 1}), Verdict::kNew);
  EXPECT_EQ(dedup_table.Check({ClientId{2}, 5, 1}), Verdict::kNew);
}

TEST(DedupTable, StaysSmallAndStillKnowsWhatWasAcknowledged) {
  DedupTable dedup_table;
  for (uint64_t sequence = 1; sequence <= 1000; ++sequence) {
    dedup_table.Record({kClient, sequence, 0}, sequence);
  }
  EXPECT_EQ(dedup_table.size(), 1);
  EXPECT_EQ(dedup_table.Check({kClient, 7, 0}), Verdict::kDuplicate);
}

TEST(DedupTable, ForgetsAClientOnlyAsItStartsToRefuseIt) {
  DedupTable dedup_table;
  dedup_table.Record({kClient, 1, 0}, 0);
  dedup_table.SetLiveClients({.next = ClientId{3}, .ids = {ClientId{2}}});
  EXPECT_EQ(dedup_table.size(), 0);
  EXPECT_EQ(dedup_table.Check({kClient, 1, 0}), Verdict::kClientGone);
  EXPECT_EQ(dedup_table.Check({ClientId{2}, 1, 0}), Verdict::kNew);
  EXPECT_EQ(dedup_table.Check({ClientId{3}, 1, 0}), Verdict::kNew);  // It has only just joined.
  EXPECT_EQ(dedup_table.Check({ClientId::kNone, 1, 0}), Verdict::kNew);
}

TEST(DedupTable, AcknowledgesEachTableByItself) {
  const WriteId waiting{ClientId{1}, 5, 0, TableId{1}};
  DedupTable dedup_table;
  dedup_table.Record({ClientId{1}, 7, 0, TableId{2}}, 7);
  EXPECT_EQ(dedup_table.Check(waiting), DedupTable::Verdict::kNew);
  EXPECT_EQ(dedup_table.Check({ClientId{1}, 6, 0, TableId{2}}), DedupTable::Verdict::kDuplicate);
  dedup_table.Record(waiting, 5);
  dedup_table.DropTable(TableId{2});
  EXPECT_EQ(dedup_table.size(), 1);
}

}  // namespace
}  // namespace rowfleet
