#include "server/control/membership.h"

#include "server/control/membership_codec.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

using std::chrono::seconds;
using Connection = Membership::Connection;

class MembershipTest : public ::testing::Test {
 protected:
  explicit MembershipTest(int num_clients = 0) : members_(num_clients, seconds(60)) {}

  absl::StatusOr<Connection> TryJoin(JoinRequest request) {
    request.label = Cat("pid ", ++joins_);
    return members_.Join(request, now_);
  }

  Connection Join(int rank, int world_size, const std::string& role = "trainer") {
    return Must(TryJoin({.job = "j", .role = role, .rank = rank, .world_size = world_size}));
  }

  Membership::Placement PlaceOf(const Connection& member) {
    return Must(members_.Find(member.client));
  }

  absl::StatusOr<BarrierState> Arrive(const Connection& member, uint64_t number,
                                      BarrierScope scope = BarrierScope::kRole) {
    return PlaceOf(member).job->Arrive(PlaceOf(member).role_rank, number, scope);
  }

  // Time passes, and only `alive` send heartbeats.
  void Pass(int count, const std::vector<Connection>& alive = {}) {
    for (int second = 0; second < count; ++second) {
      now_ += seconds(1);
      for (const Connection& member : alive) members_.Heard(member, now_);
      members_.Tick(now_);
    }
  }

  Membership members_;
  Time now_;
  int joins_ = 0;
};

TEST_F(MembershipTest, AliasesJoinTheNodesOfOneRunAndKeepTwoRunsApart) {
  const auto join = [&](const std::string& job, int rank, const std::set<std::string>& aliases,
                        const std::set<std::string>& elsewhere = {}) {
    return PlaceOf(Must(TryJoin({.job = job,
                                 .rank = rank,
                                 .world_size = 3,
                                 .job_aliases = aliases,
                                 .job_aliases_elsewhere = elsewhere})))
        .job;
  };
  // Both masters call themselves localhost, and have the address of a bridge in common.
  const Job* const first = join("localhost", 0, {"host a"}, {"10.0.0.1", "172.17.0.1"});
  const Job* const second = join("localhost", 0, {"host b"}, {"10.0.0.2", "172.17.0.1"});
  EXPECT_NE(first->name(), second->name());
  EXPECT_EQ(join("b.example", 1, {"b.example", "10.0.0.2"}), second);
  EXPECT_EQ(join("127.0.0.1", 1, {"host a"}, {"10.0.0.1"}), first);

  const Job* const third = join("c", 2, {"c", "10.0.0.3"});
  EXPECT_EQ(join("10.0.0.3", 1, {"10.0.0.3"}), third);
  EXPECT_EQ(join("localhost", 0, {"host c"}, {"10.0.0.3"}), third);
}

TEST_F(MembershipTest, ARestartedRunMeetsNoRemainsOfTheLastEvenAtARankThatNeverCame) {
  const auto rank = [](int number) {
    return JoinRequest{.job = "j", .rank = number, .world_size = 2, .job_aliases = {"a"}};
  };
  members_.Disconnected(Must(TryJoin(rank(0))), now_);
  EXPECT_ERROR(TryJoin(rank(1)), kUnavailable, "comes back");
  Pass(6);
  EXPECT_EQ(Must(Arrive(Must(TryJoin(rank(1))), 1)), BarrierState::kWaiting);
}

TEST_F(MembershipTest, OnlyAMissingRankThatStaysAtABarrierIsADeadlock) {
  const std::vector<Connection> all = {Join(0, 3), Join(1, 3), Join(2, 3)};
  const auto check = [&](const std::vector<int>& missing) {
    return members_.BreakDeadlock(all[0].client, missing, now_);
  };
  members_.NoteArrival(all[1].client, 1, now_);
  ASSERT_OK(Arrive(all[1], 1));
  EXPECT_OK(check({1, 2}));
  Pass(4, all);
  EXPECT_OK(check({2}));
  EXPECT_ERROR(check({1, 2}), kAborted, "trainer 0 is at a synchronous step and trainer 1 at a");
  EXPECT_ERROR(Arrive(all[1], 1), kAborted, "each waits for the other");
  EXPECT_EQ(Must(Arrive(all[1], 2)), BarrierState::kWaiting);
}

TEST_F(MembershipTest, AClaimBindsOtherJobsWhileItsClientIsConnectedAndOutlivesTheController) {
  const Connection trainer = Join(0, 2);
  const ClientId colleague = Join(1, 2).client;
  const ClientId stranger = Must(TryJoin({})).client;
  members_.Claim(trainer.client, TableId{7});
  const Membership next = MembershipCodec::Decode(MembershipCodec::Encode(members_), now_);
  EXPECT_EQ(next.FindOtherClaim(stranger, TableId{7}), "job \"j\" (pid 1)");
  EXPECT_FALSE(next.FindOtherClaim(stranger, TableId{8}));
  EXPECT_FALSE(next.FindOtherClaim(colleague, TableId{7}));
  members_.Disconnected(trainer, now_);
  EXPECT_FALSE(members_.FindOtherClaim(stranger, TableId{7}));
}

TEST_F(MembershipTest, TheNextControllerGivesTheWholeTimeoutToAllButThoseThatWereCutOff) {
  const Connection paused = Join(0, 3);
  const Connection silent = Join(1, 3);
  const Connection killed = Join(2, 3);
  members_.Disconnected(killed, now_);
  Membership next = MembershipCodec::Decode(MembershipCodec::Encode(members_), now_);
  const auto pass = [&](int count) {
    for (int second = 0; second < count; ++second) next.Tick(now_ += seconds(1));
  };
  pass(5);
  EXPECT_FALSE(next.Find(killed.client).ok());
  pass(50);
  const JoinRequest rival{.label = "rival", .job = "j", .rank = 1, .world_size = 3};
  EXPECT_ERROR(next.Join(rival, now_), kUnavailable, "comes back");
  EXPECT_OK(next.Resume(paused.client, now_));
  pass(6);
  EXPECT_OK(next.Find(paused.client));
  EXPECT_FALSE(next.Find(silent.client).ok());
  EXPECT_OK(next.Join(rival, now_));
}

TEST_F(MembershipTest, ABarrierCountsMembersAndNotArrivals) {
  const Connection a = Join(0, 2);
  const Connection b = Join(1, 2);
  EXPECT_EQ(Must(Arrive(a, 1)), BarrierState::kWaiting);
  EXPECT_EQ(Must(Arrive(a, 1)), BarrierState::kWaiting);
  EXPECT_EQ(Must(Arrive(b, 1)), BarrierState::kReleased);
  EXPECT_EQ(Must(Arrive(b, 2)), BarrierState::kWaiting);
  EXPECT_EQ(Must(Arrive(a, 1)), BarrierState::kReleased);
  EXPECT_EQ(Must(Arrive(b, 2)), BarrierState::kWaiting);
}

TEST_F(MembershipTest, AWithdrawnArrivalDoesNotComeBack) {
  const Connection a = Join(0, 2);
  const Connection b = Join(1, 2);
  EXPECT_OK(Arrive(a, 1));
  PlaceOf(a).job->Withdraw(PlaceOf(a).role_rank, 1);
  EXPECT_EQ(Must(Arrive(a, 1)), BarrierState::kWithdrawn);
  EXPECT_EQ(Must(Arrive(b, 1)), BarrierState::kWaiting);
  EXPECT_EQ(Must(Arrive(a, 2)), BarrierState::kReleased);
}

TEST_F(MembershipTest, ABarrierOfAllRolesWaitsForThoseOnlyDeclared) {
  const Connection trainer = Must(TryJoin({.job = "j", .roles = {{"sampler", 1}}}));
  EXPECT_EQ(Must(Arrive(trainer, 1, BarrierScope::kAllRoles)), BarrierState::kWaiting);
  EXPECT_EQ(PlaceOf(trainer).job->Missing(PlaceOf(trainer).role_rank, BarrierScope::kAllRoles),
            "sampler 0 (not connected)");
  const Connection sampler = Join(0, 1, "sampler");
  EXPECT_EQ(Must(Arrive(sampler, 1)), BarrierState::kReleased);
  EXPECT_EQ(Must(Arrive(trainer, 1, BarrierScope::kAllRoles)), BarrierState::kWaiting);
  EXPECT_EQ(Must(Arrive(sampler, 2, BarrierScope::kAllRoles)), BarrierState::kReleased);
}

TEST_F(MembershipTest, AReleasedBarrierStaysReleasedWhenAMemberLeaves) {
  const Connection a = Join(0, 2);
  const Connection b = Join(1, 2);
  EXPECT_OK(Arrive(a, 1));
  EXPECT_OK(Arrive(b, 1));
  members_.Leave(b.client);
  EXPECT_EQ(Must(Arrive(a, 1)), BarrierState::kReleased);
  EXPECT_ERROR(Arrive(a, 2), kAborted, "trainer 1 (pid 2) of job \"j\" has left");
}

TEST_F(MembershipTest, ACutConnectionHasAFewSecondsToComeBack) {
  const Connection first = Join(0, 1);
  members_.Disconnected(first, now_);
  Pass(3);
  const Connection second = Must(members_.Resume(first.client, now_));
  members_.Disconnected(first, now_);  // The old stream's end is noticed late.
  Pass(10, {second});
  members_.Disconnected(second, now_);
  EXPECT_OK(members_.Find(first.client));
  Pass(5);
  EXPECT_ERROR(members_.Resume(first.client, now_), kAborted, "declared dead");
  EXPECT_TRUE(members_.live_clients().IsGone(first.client));
}

TEST_F(MembershipTest, SilenceKillsUnlessTheServerItselfStoodStill) {
  const Connection member = Join(0, 1);
  Pass(1);
  now_ += seconds(300);
  Pass(60);
  EXPECT_OK(members_.Find(member.client));
  Pass(2);
  EXPECT_ERROR(members_.Find(member.client), kAborted, "dead");
}

TEST_F(MembershipTest, ASurvivorHearsOfADeathEvenAfterTheSeatIsTakenAgain) {
  const Connection survivor = Join(0, 2);
  members_.Disconnected(Join(1, 2), now_);
  Pass(5, {survivor});
  const Connection replacement = Join(1, 2);
  EXPECT_EQ(Must(Arrive(replacement, 1)), BarrierState::kWaiting);
  EXPECT_ERROR(Arrive(survivor, 1), kAborted, "trainer 1 (pid 2) of job \"j\" is dead");
  EXPECT_ERROR(Arrive(survivor, 1), kAborted, "is dead");
  EXPECT_EQ(Must(Arrive(survivor, 2)), BarrierState::kReleased);
}

TEST_F(MembershipTest, ARerunWaitsOutTheRemainsOfACrashedJob) {
  members_.Disconnected(Join(0, 2), now_);
  members_.Disconnected(Join(1, 2), now_);
  EXPECT_ERROR(TryJoin({.job = "j", .rank = 0, .world_size = 3}), kUnavailable, "comes back");
  Pass(5);
  EXPECT_EQ(Must(Arrive(Join(0, 3), 1)), BarrierState::kWaiting);
}

TEST_F(MembershipTest, ConflictingMembersAreRefused) {
  Join(0, 2);
  EXPECT_ERROR(TryJoin({.job = "j", .rank = 0, .world_size = 2}), kAlreadyExists, "(pid 1)");
  EXPECT_ERROR(TryJoin({.job = "j", .rank = 1, .world_size = 3}), kFailedPrecondition, "size 2");
  EXPECT_ERROR(TryJoin({.job = "j", .rank = 2, .world_size = 2}), kInvalidArgument, "[0, 2)");
  EXPECT_ERROR(TryJoin({.job = "k", .rank = 0}), kInvalidArgument, "needs a world size");
  EXPECT_ERROR(TryJoin({.job = "k", .world_size = -1}), kInvalidArgument, "-1");
  EXPECT_EQ(PlaceOf(Must(TryJoin({.job = "j", .world_size = 2}))).role_rank.rank, 1);
}

TEST_F(MembershipTest, AJoinThatIsSentAgainIsTheSameClient) {
  const JoinRequest request{.nonce = 9, .job = "j", .rank = 0, .world_size = 1};
  const ClientId first = Must(TryJoin(request)).client;
  EXPECT_EQ(Must(TryJoin(request)).client, first);
}

class ThreeClientsTest : public MembershipTest {
 protected:
  ThreeClientsTest() : MembershipTest(3) {}
};

TEST_F(ThreeClientsTest, RanksAreDealtByMachineOnceAllHaveCome) {
  members_.Leave(Must(TryJoin({})).client);  // It does not count.
  const Connection b = Must(TryJoin({.host = "b"}));
  const Connection sampler = Must(TryJoin({.host = "a", .role = "sampler"}));
  EXPECT_OK(TryJoin({.observer = true}));
  EXPECT_TRUE(PlaceOf(b).awaiting_rank);
  const Connection a = Must(TryJoin({.host = "a"}));
  EXPECT_EQ(PlaceOf(a).role_rank.rank, 0);
  EXPECT_EQ(PlaceOf(b).role_rank.rank, 1);
  EXPECT_EQ(PlaceOf(sampler).job->GlobalRank(PlaceOf(sampler).role_rank), 2);
  EXPECT_ERROR(TryJoin({}), kFailedPrecondition, "3 clients");
  for (const Connection& member : {a, b, sampler}) {
    EXPECT_FALSE(members_.IsOver());
    members_.Leave(member.client);
  }
  EXPECT_TRUE(members_.IsOver());
}

}  // namespace
}  // namespace rowfleet
