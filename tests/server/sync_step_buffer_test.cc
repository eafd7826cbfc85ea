#include "server/storage/sync_step_buffer.h"

#include <random>

#include "server/storage/mutation.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

using Kind = StepState::Kind;

// Three ranks, whose client ids are 1 to 3. A chunk is known by its one id.
class StepsOfAPartition : public ::testing::Test {
 protected:
  static StepTicket Ticket(int rank, int64_t number) {
    return {{TableId{1}, 9, "trainer", 3},
            rank,
            ClientId(rank + 1),
            static_cast<uint64_t>(number + 1),
            number};
  }

  void AddChunk(const StepTicket& ticket, uint32_t chunk = 0, uint32_t chunks = 1) {
    const auto held = std::make_shared<BufferedRows>();
    held->ids = {10 * ticket.rank + chunk};
    last_held_ = held;
    steps_.AddChunk(ticket, chunk, chunks, held,
                    [&](std::span<const BufferedRows* const> all, std::optional<double> /*rate*/) {
                      for (const BufferedRows* rows : all) applied_.push_back(rows->ids[0]);
                      return result_;
                    });
  }

  Kind StateOf(int rank, int64_t number) const { return steps_.Find(Ticket(rank, number)).kind; }

  SyncStepBuffer steps_;
  IdList applied_;
  absl::Status result_;
  std::weak_ptr<BufferedRows> last_held_;
};

TEST_F(StepsOfAPartition, ChunksInAnyOrderAndAnyNumberOfTimesApplyOnceInRankOrder) {
  std::mt19937 random(1);
  for (int64_t number = 0; number < 200; ++number) {
    applied_.clear();
    std::set<std::pair<int, uint32_t>> offered;
    for (int offers = 0; offered.size() < 6 || offers < 30; ++offers) {
      const int rank = static_cast<int>(random() % 3);
      const uint32_t chunk = random() % (rank + 1);
      if (number > 0 && random() % 4 == 0) AddChunk(Ticket(rank, number - 1), chunk, rank + 1);
      AddChunk(Ticket(rank, number), chunk, rank + 1);
      offered.emplace(rank, chunk);
      ASSERT_EQ(StateOf(rank, number), offered.size() < 6 ? Kind::kWaiting : Kind::kApplied);
    }
    ASSERT_THAT(applied_, ElementsAre(0, 10, 11, 20, 21, 22));
  }
}

TEST_F(StepsOfAPartition, ARankWithChunksToComeIsMissing) {
  AddChunk(Ticket(0, 5));
  AddChunk(Ticket(2, 5), 0, 2);
  EXPECT_THAT(steps_.Find(Ticket(0, 5)).missing_ranks, ElementsAre(1, 2));
  EXPECT_EQ(StateOf(1, 5), Kind::kUnknown);
}

TEST_F(StepsOfAPartition, AWithdrawalFailsThoseWhoWaitAndThoseWhoComeLate) {
  AddChunk(Ticket(0, 5));
  steps_.Withdraw(Ticket(1, 5), "tired");
  EXPECT_TRUE(last_held_.expired());
  AddChunk(Ticket(0, 6));
  AddChunk(Ticket(1, 5));
  AddChunk(Ticket(2, 5));
  EXPECT_ERROR(steps_.Find(Ticket(2, 5)).failure, kAborted, "trainer 1 gave up: tired");
  EXPECT_EQ(StateOf(1, 5), Kind::kFailed);
  AddChunk(Ticket(1, 6));
  AddChunk(Ticket(2, 6));
  steps_.Withdraw(Ticket(0, 6), "too late to matter");
  EXPECT_EQ(StateOf(0, 6), Kind::kApplied);
  EXPECT_EQ(applied_.size(), 3);
}

TEST_F(StepsOfAPartition, ARankThatGoesOnFailsTheStepThatItLeft) {
  AddChunk(Ticket(0, 5));
  AddChunk(Ticket(1, 5));
  AddChunk(Ticket(0, 6));
  EXPECT_ERROR(steps_.Find(Ticket(1, 5)).failure, kAborted, "trainer 0 went on to step 6");
  EXPECT_EQ(StateOf(0, 6), Kind::kWaiting);
}

TEST_F(StepsOfAPartition, AWithdrawalSpendsTheNumbersThatAnotherPartitionHas) {
  steps_.Withdraw(Ticket(0, 5), "rank 1 is at step 6", 6);
  AddChunk(Ticket(1, 6));
  EXPECT_ERROR(steps_.Find(Ticket(1, 6)).failure, kAborted, "a step above 6");
}

TEST_F(StepsOfAPartition, AStepThatItsClientHasGivenUpIsNeverApplied) {
  AddChunk(Ticket(0, 5));
  steps_.Fence(TableId{1}, ClientId{1}, Ticket(0, 5).sequence);
  steps_.Fence(TableId{1}, ClientId{2}, 100);
  EXPECT_EQ(StateOf(0, 5), Kind::kWaiting);
  steps_.Fence(TableId{1}, ClientId{1}, Ticket(0, 5).sequence + 1);
  AddChunk(Ticket(1, 5));
  AddChunk(Ticket(2, 5));
  EXPECT_EQ(StateOf(2, 5), Kind::kFailed);
  EXPECT_THAT(applied_, IsEmpty());
}

TEST_F(StepsOfAPartition, AHandlersFailureIsEveryRanks) {
  result_ = FailedPrecondition("it threw");
  for (int rank = 0; rank < 3; ++rank) AddChunk(Ticket(rank, 0));
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_ERROR(steps_.Find(Ticket(rank, 0)).failure, kFailedPrecondition, "it threw");
}

TEST_F(StepsOfAPartition, ClientsThatAreGoneFailTheirStepAndAreForgotten) {
  AddChunk(Ticket(0, 0));
  AddChunk(Ticket(1, 0));
  steps_.SetLiveClients({ClientId{4}, {ClientId{1}, ClientId{3}}});
  EXPECT_ERROR(steps_.Find(Ticket(0, 0)).failure, kAborted, "trainer 1 is dead");
  EXPECT_TRUE(last_held_.expired());
  steps_.SetLiveClients({ClientId{4}});
  EXPECT_EQ(steps_.groups(), 0);
  EXPECT_THAT(applied_, IsEmpty());
}

}  // namespace
}  // namespace rowfleet
