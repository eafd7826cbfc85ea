// The protocol's claims, one to a script. Throughout each, the simulator checks what clients see.
#include "tests/server/replication/simulator.h"
#include "tests/support/matchers.h"

namespace rowfleet::replication {
namespace {

using std::chrono::seconds;
using Role = Replica::Role;

constexpr size_t kWindow = 5000;
constexpr size_t kTail = 100'000;

class ThreeCopies : public ::testing::Test {
 protected:
  explicit ThreeCopies(int min_copies = 1, std::optional<int> preferred_server = {})
      : fleet_(1, 3,
               {.window_bytes = kWindow,
                .tail_bytes = kTail,
                .min_copies = min_copies,
                .preferred_server = preferred_server}) {
    fleet_.RunFor(seconds(1));
  }

  int Primary() const { return fleet_.view().primary.server; }
  size_t Copies() const { return fleet_.view().members.size(); }
  bool AwaitCopies(size_t copies) {
    return fleet_.RunUntil([&] { return Copies() == copies; });
  }

  bool AwaitFailover() {
    return fleet_.RunUntil([&, term = fleet_.view().term] { return fleet_.view().term != term; });
  }

  // Whether both writes and reads go on, once those on their way have ended.
  bool Serves(Duration within = seconds(1)) {
    fleet_.RunFor(Duration(50));
    const size_t writes = fleet_.witness().acknowledged();
    const size_t reads = fleet_.witness().reads();
    return fleet_.RunUntil(
        [&] {
          return fleet_.witness().acknowledged() > writes && fleet_.witness().reads() > reads;
        },
        within);
  }

  void Isolate(int server) {
    for (int other = Simulator::kStore; other < 3; ++other)
      weather_.cuts.insert({{server, other}, {other, server}});
  }

  void Replace(int server) {
    fleet_.Kill(server);
    ASSERT_TRUE(AwaitCopies(2));
    fleet_.Restart(server);
  }

  Simulator fleet_;
  Simulator::Weather& weather_ = fleet_.weather;
};

TEST_F(ThreeCopies, AWriteWhoseAcknowledgementDiedWithThePrimaryCountsOnce) {
  weather_.clients_hear = false;
  fleet_.RunFor(Duration(100));
  fleet_.Kill(0);
  weather_.clients_hear = true;
  EXPECT_TRUE(Serves(Duration(950)));
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, APausedPrimaryIsReplacedAndComesBackAsABackup) {
  fleet_.Pause(0, seconds(6));
  EXPECT_TRUE(Serves(seconds(4)));
  EXPECT_NE(Primary(), 0);
  Isolate(0);  // So it wakes, and hears nothing of its fate.
  fleet_.RunFor(seconds(10));
  EXPECT_EQ(fleet_.replica(0).role(), Role::kPrimary);
  EXPECT_TRUE(fleet_.Heal());
  EXPECT_EQ(fleet_.replica(0).role(), Role::kBackup);
}

TEST_F(ThreeCopies, TwoFailoversInARowWithUnevenTailsLeaveTheCopiesEqual) {
  for (const int behind : {1, 2}) {
    weather_.clients_write = true;
    const int first = Primary();
    weather_.cuts = {{first, (first + behind) % 3}};
    fleet_.RunFor(Duration(300));
    fleet_.Kill(first);
    ASSERT_TRUE(AwaitFailover());
    fleet_.RunFor(Duration(behind * 3));
    fleet_.Kill(Primary());
    ASSERT_TRUE(fleet_.Heal());
  }
}

TEST_F(ThreeCopies, NeitherARemovedBackupNorARestartedServerIsPromoted) {
  Isolate(2);
  ASSERT_TRUE(AwaitCopies(2));
  ASSERT_TRUE(Serves());
  for (const int server : {0, 1}) fleet_.Kill(server, /*silent=*/true);
  EXPECT_FALSE(fleet_.Heal());
  for (const int server : {0, 1, 2}) EXPECT_EQ(fleet_.replica(server).role(), Role::kJoiner);
}

TEST_F(ThreeCopies, ALateJoinAdmitsNoLaterIncarnation) {
  std::optional<Message> join;
  int invitations = 0;
  int answers = 0;
  weather_.drops = [&](const Message& message) {
    const bool joins = std::holds_alternative<Join>(message.body);
    if (joins && !join) join = message;
    invitations += join && message.to.server == 2 ? 1 : 0;
    answers += join && !joins && message.from.server == 2 ? 1 : 0;
    return joins;
  };
  Replace(2);
  ASSERT_TRUE(fleet_.RunUntil([&] { return join.has_value(); }));
  Replace(2);
  fleet_.Deliver(*join);
  fleet_.RunFor(seconds(20));
  EXPECT_GT(invitations, 0);
  invitations = 0;
  fleet_.Deliver(*join);
  fleet_.RunFor(seconds(1));
  EXPECT_EQ(invitations, 0);
  EXPECT_EQ(answers, 0);
  EXPECT_EQ(Copies(), 2);
  EXPECT_TRUE(Serves());
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, WritesGoOnWhileAJoinerIsCopiedTo) {
  weather_.work_times[2] = Duration(15);
  Replace(2);
  const size_t before = fleet_.witness().acknowledged();
  ASSERT_TRUE(AwaitCopies(3));
  EXPECT_GT(fleet_.witness().acknowledged(), before + 5);
  for (const int server : {0, 1}) fleet_.Kill(server);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, AJoinerWhoseAdmissionHasAnUnknownOutcomeIsWaitedFor) {
  Replace(2);
  fleet_.RunFor(Duration(20));
  weather_.swaps_are_answered = false;
  ASSERT_TRUE(AwaitCopies(3));
  weather_.cuts.insert({{0, 2}, {2, Simulator::kStore}});
  fleet_.RunFor(seconds(5));
  EXPECT_FALSE(Serves(seconds(15)));
  for (const int server : {0, 1}) fleet_.Kill(server);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, WithTheStoreDownServiceGoesOnAndAFailoverWaits) {
  weather_.store_is_up = false;
  fleet_.Pause(0, seconds(5));  // A false alarm.
  fleet_.RunFor(seconds(5));
  EXPECT_TRUE(Serves());
  fleet_.Kill(0);
  EXPECT_FALSE(Serves(seconds(20)));
  weather_.store_is_up = true;
  EXPECT_TRUE(Serves());
  fleet_.RunFor(seconds(1));
  EXPECT_EQ(fleet_.view().epoch, 2);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, AFailoverThatWaitedLongForTheStoreRemovesNoBackupForIt) {
  weather_.cuts = {{0, 2}, {1, 2}, {2, Simulator::kStore}};  // So server 1 has a tail, and wins.
  fleet_.RunFor(Duration(300));
  weather_.store_is_up = false;
  fleet_.Kill(0);
  fleet_.RunFor(seconds(15));
  weather_.store_is_up = true;
  ASSERT_TRUE(AwaitFailover());
  fleet_.RunFor(seconds(1));
  EXPECT_EQ(Copies(), 2);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, ABackupThatAnswersAndAppliesNothingIsRemovedAndTheLogStaysBounded) {
  weather_.work_times[1] = seconds(30);
  ASSERT_TRUE(AwaitCopies(2));
  EXPECT_LT(fleet_.now(), seconds(13));
  EXPECT_TRUE(Serves());
  // It keeps trying to join, and holds up writes only briefly each time.
  for (int second = 0; second < 60; ++second) {
    fleet_.RunFor(seconds(1));
    ASSERT_TRUE(Serves(Duration(1500)));
  }
  EXPECT_LT(fleet_.largest_log_bytes(), kWindow + kTail + 1000);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, ABackupThatCannotApplyAnEntryIsRemovedAtOnceAndJoinsAfresh) {
  const ReplicaId faulty = fleet_.replica(2).self();
  fleet_.Fail(2);
  EXPECT_TRUE(fleet_.RunUntil([&] { return !fleet_.view().Has(faulty); }, Duration(300)));
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, APrimaryThatCannotApplyAnEntryKeepsNoBackupThatMayHave) {
  fleet_.Fail(0);
  EXPECT_TRUE(fleet_.RunUntil([&] { return fleet_.replica(0).IsOnlyCopy(); }, Duration(300)));
  EXPECT_EQ(Copies(), 1);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, APrimaryThatHearsNothingIsReplacedAndRemovesNobody) {
  weather_.cuts = {{1, 0}, {2, 0}, {Simulator::kStore, 0}};
  EXPECT_TRUE(AwaitFailover());
  EXPECT_LT(fleet_.now(), seconds(9));
  EXPECT_EQ(Copies(), 2);
  EXPECT_TRUE(Serves());
}

TEST_F(ThreeCopies, AJoinerThatWasAdmittedWithoutKnowingKeepsItsCopy) {
  Replace(2);
  weather_.swap_delay = seconds(5);
  fleet_.RunFor(seconds(2));
  for (const int server : {0, 1}) fleet_.Kill(server);
  ASSERT_TRUE(AwaitCopies(3));
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, ABusyMachineAloneChangesNoView) {
  for (int round = 0; round < 20; ++round) {
    for (const int server : {0, 1, 2})
      fleet_.Pause(server, seconds(12) + Duration(fleet_.random()() % 1500));
    fleet_.RunFor(seconds(15));
    fleet_.Pause(round % 3, seconds(2));
    fleet_.RunFor(seconds(3));
  }
  EXPECT_EQ(fleet_.view().epoch, 1);
  EXPECT_TRUE(Serves());
}

TEST_F(ThreeCopies, ABackupWhoseTakeoverMayYetLandGivesNoLease) {
  weather_.swap_delay = seconds(2);
  weather_.cuts = {{0, Simulator::kStore}, {2, Simulator::kStore}};
  fleet_.Pause(0, seconds(4));
  ASSERT_TRUE(AwaitFailover());
  weather_.cuts.insert({{1, 0}, {2, 0}});
  fleet_.RunFor(seconds(1));
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, AStoppingServerIsReplacedWithinAFractionOfALease) {
  weather_.latency = Duration(0);  // Else entries overtake each other, and wait to be sent again.
  fleet_.RunFor(seconds(1));
  for (const int server : {0, 1, 2}) {
    const ReplicaId stopping = fleet_.replica(server).self();
    fleet_.StopGracefully(server);
    EXPECT_TRUE(fleet_.RunUntil([&] { return !fleet_.view().Has(stopping); }, Duration(30)));
    fleet_.RunFor(Duration(10));

    EXPECT_TRUE(Serves(Duration(50)));
    ASSERT_TRUE(AwaitCopies(3));
    fleet_.RunFor(seconds(1));
  }
  EXPECT_TRUE(fleet_.Heal());
}

TEST(TwoCopies, APrimaryThatHandsOverToADeadBackupTakesThePartitionBack) {
  Simulator fleet(1, 2, {});
  fleet.weather.clients_write = false;
  fleet.RunFor(seconds(1));
  fleet.Kill(1, /*silent=*/true);
  fleet.StopGracefully(0);
  ASSERT_TRUE(fleet.RunUntil([&] { return fleet.view().primary.server == 1; }));
  EXPECT_TRUE(fleet.RunUntil([&] { return fleet.replica(0).IsLastCopy(); }));
  EXPECT_TRUE(fleet.Heal());
}

TEST_F(ThreeCopies, WhenAllStopAtOnceOneStaysAndKnowsThatItIsTheLast) {
  weather_.drops = [](const Message& message) {
    return std::holds_alternative<Join>(message.body);
  };
  for (const int server : {0, 1, 2}) fleet_.StopGracefully(server);
  fleet_.RunFor(Duration(200));
  EXPECT_EQ(Copies(), 1);
  EXPECT_TRUE(fleet_.replica(Primary()).IsLastCopy());
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, ABackupThatWasAwayCatchesUpFromTheLogWhileWritesGoOn) {
  const ReplicaId away = fleet_.replica(2).self();
  fleet_.Pause(2, seconds(8));
  ASSERT_TRUE(AwaitCopies(2));
  weather_.work_times[2] = Duration(30);  // Slower than the clients write.
  const size_t before = fleet_.witness().acknowledged();
  ASSERT_TRUE(AwaitCopies(3));
  EXPECT_GT(fleet_.witness().acknowledged(), before + 100);
  EXPECT_TRUE(fleet_.view().Has(away));
  EXPECT_EQ(fleet_.installs(), 0);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, ABackupThatHasMissedMoreThanTheTailIsCopiedAfresh) {
  fleet_.Pause(2, seconds(40));
  fleet_.RunFor(seconds(40));
  EXPECT_LT(fleet_.replica(0).log().bytes(), kWindow);
  EXPECT_LT(fleet_.largest_log_bytes(), kWindow + kTail + 1000);
  ASSERT_TRUE(AwaitCopies(3));
  EXPECT_GT(fleet_.installs(), kRanges - 1);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, AJoinerSlowerThanTheWritesSlowsThemAndIsCopiedOnce) {
  weather_.work_times[2] = Duration(100);
  Replace(2);
  ASSERT_TRUE(AwaitCopies(3));
  EXPECT_LT(fleet_.installs(), 2 * kRanges);
  EXPECT_TRUE(fleet_.Heal());
}

TEST_F(ThreeCopies, ALinkSlowerThanTheLeaseGetsALongerOne) {
  weather_.latency = Duration(400);
  fleet_.RunFor(seconds(5));
  int leased = 0;
  for (int sample = 0; sample < 100; ++sample) {
    const size_t reads = fleet_.witness().reads();
    fleet_.RunFor(Duration(50));
    leased += fleet_.witness().reads() > reads ? 1 : 0;
  }
  EXPECT_GT(leased, 90);
}

class ThreeCopiesThatPreferTheFirst : public ThreeCopies {
 protected:
  ThreeCopiesThatPreferTheFirst() : ThreeCopies(1, 0) {}
};

TEST_F(ThreeCopiesThatPreferTheFirst, ThePrimaryMovesBackAndItsStandInKeepsItsCopy) {
  weather_.latency = Duration(0);
  Replace(0);
  const ReplicaId stand_in = fleet_.view().primary;
  ASSERT_TRUE(AwaitCopies(3));
  const size_t installs = fleet_.installs();
  ASSERT_TRUE(AwaitFailover());
  EXPECT_EQ(Primary(), 0);
  EXPECT_TRUE(Serves(Duration(50)));
  EXPECT_TRUE(fleet_.Heal());
  EXPECT_TRUE(fleet_.view().Has(stand_in));
  EXPECT_EQ(fleet_.installs(), installs);
}

TEST_F(ThreeCopiesThatPreferTheFirst, WithTheStoreDownThePrimaryStaysAndServes) {
  Replace(0);
  ASSERT_TRUE(AwaitCopies(3));
  fleet_.RunFor(Duration(100));
  weather_.store_is_up = false;
  fleet_.RunFor(seconds(5));
  EXPECT_TRUE(Serves());
  EXPECT_TRUE(fleet_.Heal());
}

void KillTwoPrimariesThatEachReachedOneBackup(uint64_t seed) {
  Simulator fleet(seed, 4, {});
  const auto replace_primary = [&](int heir) {
    fleet.Kill(fleet.view().primary.server);
    for (const int server : {1, 2, 3}) fleet.weather.cuts.emplace(server, Simulator::kStore);
    fleet.weather.cuts.erase({heir, Simulator::kStore});
    return fleet.RunUntil([&] { return fleet.view().primary.server == heir; });
  };
  fleet.RunFor(seconds(1));
  fleet.weather.cuts = {{0, 1}, {0, 2}, {1, 3}};  // 3 gets the last entries of 0, and 2 those of 1.
  fleet.RunFor(Duration(400));
  ASSERT_TRUE(replace_primary(1));
  fleet.RunFor(Duration(400));
  ASSERT_TRUE(replace_primary(3));
  EXPECT_TRUE(fleet.Heal());
}

TEST(FourCopies, EntriesOfTwoDeadPrimariesWithOneIndexAreToldApart) {
  // With some seeds, clients retry in such an order that the entries are the same anyway.
  for (uint64_t seed = 0; seed < 8; ++seed) KillTwoPrimariesThatEachReachedOneBackup(seed);
}

TEST(TwoCopies, AJoinerIsNotAdmittedOnAPromiseOlderThanThePrimarysLease) {
  Simulator fleet(1, 2, {});
  fleet.weather.clients_write = false;
  fleet.weather.work_times[1] = Duration(15);
  fleet.Kill(1);
  fleet.RunFor(seconds(2));
  fleet.Restart(1);
  // The ack that ends the copying is held back, and the joiner hears no more.
  std::optional<Message> last_ack;
  fleet.weather.drops = [&](const Message& message) {
    const auto* ack = std::get_if<Ack>(&message.body);
    if (!last_ack && ack != nullptr && ack->applied > kRanges &&
        ack->applied == fleet.replica(0).log().last()) {
      last_ack = message;
    }
    return last_ack.has_value();
  };
  ASSERT_TRUE(fleet.RunUntil([&] { return last_ack.has_value(); }));
  fleet.RunFor(seconds(1));
  fleet.Deliver(*last_ack);
  fleet.RunFor(Duration(100));
  EXPECT_EQ(fleet.view().members.size(), 1);
  EXPECT_TRUE(fleet.Heal());
}

class TwoCopiesNeeded : public ThreeCopies {
 protected:
  TwoCopiesNeeded() : ThreeCopies(2) {}
};

TEST_F(TwoCopiesNeeded, OneCopyServesReadsAndRefusesWrites) {
  for (const int server : {1, 2}) fleet_.Kill(server);
  ASSERT_TRUE(AwaitCopies(1));
  fleet_.RunFor(seconds(1));
  const size_t reads = fleet_.witness().reads();
  const Index last = fleet_.replica(0).log().last();
  EXPECT_FALSE(Serves());
  EXPECT_GT(fleet_.witness().reads(), reads);
  EXPECT_EQ(fleet_.replica(0).log().last(), last);
  fleet_.Restart(1);
  EXPECT_TRUE(Serves());
}

}  // namespace
}  // namespace rowfleet::replication
