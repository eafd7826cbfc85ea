#include "server/groups/matchmaker.h"

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

class Matchmaking : public ::testing::Test {
 protected:
  // A node arrives and asks for a group of 2 to 3 nodes, with a window of a second.
  const v1::MeetRequest& Arrive(uint64_t ticket, const std::string& cell = "", double weight = 1) {
    v1::MeetRequest& request = requests_[ticket];
    request.set_name("key");
    request.mutable_open()->set_target_size(3);
    request.mutable_open()->set_min_size(2);
    request.mutable_open()->set_window_ms(1000);
    request.mutable_open()->set_cell(cell);
    request.mutable_node()->set_ticket(ticket);
    request.mutable_node()->set_label("a node");
    request.mutable_node()->set_weight(weight);
    request.mutable_node()->set_chunk_bytes(4096);
    EXPECT_OK(matchmaker_.Arrive(request, now_));
    matchmaker_.Match(request, now_);
    return request;
  }

  void Pass(Duration time) { matchmaker_.Match(requests_.begin()->second, now_ += time); }

  std::set<uint64_t> GroupOf(uint64_t ticket) const {
    std::set<uint64_t> tickets;
    if (const auto* outcome = matchmaker_.OutcomeOf(ticket)) {
      for (const v1::GroupNode& node : (*outcome)->nodes()) tickets.insert(node.ticket());
    }
    return tickets;
  }

  Matchmaker matchmaker_{1};
  Time now_ = Time() + std::chrono::hours(1);
  std::map<uint64_t, v1::MeetRequest> requests_;
};

TEST_F(Matchmaking, AFullGroupStartsAtOnceAndASmallOneAfterItsWindow) {
  for (const uint64_t ticket : {1, 2, 3, 4, 5}) Arrive(ticket);
  EXPECT_THAT(GroupOf(1), ElementsAre(1, 2, 3));
  Pass(Duration(999));
  EXPECT_THAT(GroupOf(4), IsEmpty());
  Pass(Duration(1));
  EXPECT_THAT(GroupOf(4), ElementsAre(4, 5));
  EXPECT_NE((*matchmaker_.OutcomeOf(1))->id(), (*matchmaker_.OutcomeOf(4))->id());
}

TEST_F(Matchmaking, OneWhoHasLeftIsNotMatched) {
  matchmaker_.Depart(Arrive(1));
  for (const uint64_t ticket : {2, 3, 4}) Arrive(ticket);
  EXPECT_THAT(GroupOf(2), ElementsAre(2, 3, 4));
}

TEST_F(Matchmaking, OneWhoHasWithdrawnIsNotMatchedWhileItsCallLasts) {
  v1::MeetRequest withdrawal = Arrive(1);
  withdrawal.set_withdraw(true);
  ASSERT_OK(matchmaker_.Arrive(withdrawal, now_));
  EXPECT_ERROR(*matchmaker_.OutcomeOf(1), kCancelled, "withdrawn");
  for (const uint64_t ticket : {1, 2, 3, 4}) Arrive(ticket);
  withdrawal.mutable_node()->set_ticket(2);  // Ticket 2 already has a group.
  ASSERT_OK(matchmaker_.Arrive(withdrawal, now_));
  EXPECT_THAT(GroupOf(2), ElementsAre(2, 3, 4));
}

TEST_F(Matchmaking, ACallerWhoMissedItsGroupFindsItAndNoOther) {
  for (const uint64_t ticket : {1, 2, 3, 1, 4, 5}) Arrive(ticket);
  EXPECT_THAT(GroupOf(1), ElementsAre(1, 2, 3));
  EXPECT_THAT(GroupOf(4), IsEmpty());
}

TEST_F(Matchmaking, AFetchMeetsTheBestOfferThatIsNotItsOwn) {
  for (const uint64_t ticket : {1, 2, 3, 4}) {
    v1::MeetRequest request;
    request.set_name("key");
    request.set_transfer(ticket == 4 ? request.TRANSFER_FETCH : request.TRANSFER_OFFER);
    request.set_owner(std::min<uint64_t>(ticket, 3));
    request.mutable_node()->set_ticket(ticket);
    request.mutable_node()->set_rounds(ticket);
    request.mutable_node()->set_label("a node");
    request.mutable_node()->set_chunk_bytes(4096);
    ASSERT_OK(matchmaker_.Arrive(request, now_));
    matchmaker_.Match(request, now_);
  }
  EXPECT_THAT(GroupOf(4), ElementsAre(2, 4));
}

TEST_F(Matchmaking, CellsMixOnlyAfterTheWindow) {
  Arrive(1, "a");
  Arrive(2, "b");
  Arrive(3, "c");
  EXPECT_THAT(GroupOf(1), IsEmpty());
  Pass(Duration(1000));
  EXPECT_THAT(GroupOf(1), ElementsAre(1, 2, 3));
}

TEST_F(Matchmaking, HelpersWaitForSomeWeight) {
  for (const uint64_t ticket : {1, 2, 3}) Arrive(ticket, "", 0);
  Pass(Duration(5000));
  EXPECT_THAT(GroupOf(1), IsEmpty());
  Arrive(4);
  EXPECT_THAT(GroupOf(4), ElementsAre(1, 2, 4));
}

}  // namespace
}  // namespace rowfleet
