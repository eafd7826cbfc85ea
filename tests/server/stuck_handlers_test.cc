// A custom handler that does not return, and the calls that must go on beside it.
#include <atomic>
#include <thread>

#include "base/mutex.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// What the handler "held" shares with a test. It may outlive both the test and the server.
struct Hold {
  Event entered;
  Event released;
  Event returned;
  std::atomic<int> calls = 0;
};

void AddValuesOrOne(const HandlerCall& call) {
  const std::span<float> rows = ElementsOf<float>(call.rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] += call.values.data() == nullptr ? 1 : ElementsOf<float>(call.values)[i];
  }
}

// The parameter is the number of copies. Id 0 of each table is in partition 0.
class StuckHandler : public ::testing::TestWithParam<int> {
 protected:
  static constexpr Duration kShortTimeout = std::chrono::seconds(1);

  void Start(Duration handler_timeout) {
    const HandlerFunction held = [hold = hold_](const HandlerCall& call) {
      ++hold->calls;
      hold->entered.Set();
      hold->released.WaitUntil(After(kLongestWait));
      AddValuesOrOne(call);
      EXPECT_TRUE(call.table.starts_with("stuck"));
      EXPECT_EQ(call.ids[0], 0);
      EXPECT_THAT(call.parameters, IsEmpty());
      hold->returned.Set();
    };
    fleet_.emplace(
        [=, this](ServerOptions& options) {
          options.handlers = {.push = {{"held", held}, {"plus", AddValuesOrOne}},
                              .pull = {{"held", held}}};
          options.handlers.push["gate"] = [this](const HandlerCall& /*call*/) {
            gate_.WaitUntil(After(kPatience));
          };
          options.handler_timeout = handler_timeout;
          options.checkpoint_dir = folder_.Path("");
        },
        GetParam());
    client_ = fleet_->Connect({.same_host = false, .chunk_bytes = 64});
    stuck_ = Make("stuck", "held");
    other_ = Make("other", "add");
  }

  void TearDown() override { hold_->released.Set(); }

  Table Make(const std::string& name, const std::string& handler) const {
    return Must(client_->CreateTable({.name = name, .shape = {2}, .push_handler = {handler}}));
  }

  static float FirstOf(const Table& table) { return Must(table.Pull<float>(IdList{0}))[0]; }
  v1::ServerInfo Primary() const { return Must(Describe(fleet_->config(), 0)); }
  void ExpectEqualCopies() const {
    EXPECT_OK(GetParam() > 1 ? Verify(fleet_->config()) : absl::OkStatus());
  }

  const IdList id_ = {0};
  const Floats one_ = {1};
  const std::shared_ptr<Hold> hold_ = std::make_shared<Hold>();
  Event gate_;
  const TempDir folder_;
  std::optional<EmbeddedFleet> fleet_;
  std::optional<Client> client_;
  std::optional<Table> stuck_;
  std::optional<Table> other_;
};

TEST_P(StuckHandler, HoldsUpOnlyItsOwnTableAndCountsOnceWhenItReturns) {
  Start(kLongestWait);
  const Future push = stuck_->PushAsync(id_, one_);
  ASSERT_TRUE(hold_->entered.WaitUntil(After(kPatience)));
  EXPECT_OK(other_->Push(id_, one_));
  EXPECT_OK(other_->PushAsync(id_, one_, {.step = 0}).Wait());
  EXPECT_OK(Make("custom", "plus").Push(id_, one_));
  EXPECT_OK(client_->DeleteTable("custom"));
  EXPECT_OK(fleet_->Connect().SaveCheckpoint());
  if (GetParam() > 1) {
    fleet_->Stop(3);
    fleet_->Start(3);
    EXPECT_TRUE(AwaitWhole(fleet_->config()));
  }
  ExpectEqualCopies();
  EXPECT_FALSE(push.IsDone());

  hold_->released.Set();
  EXPECT_OK(push.Wait());
  EXPECT_EQ(FirstOf(*stuck_), 1);
  ExpectEqualCopies();
}

TEST_P(StuckHandler, FailsItsCallsAfterTheTimeoutAndChangesNothingWhenItReturns) {
  Start(kShortTimeout);
  const std::string words = "the handler held has not returned for";
  EXPECT_ERROR(stuck_->Push(id_, one_, {.step = 0}), kDeadlineExceeded, words);
  for (int i = 0; i < 20; ++i) EXPECT_ERROR(stuck_->Push(id_, one_), kDeadlineExceeded, words);
  EXPECT_EQ(hold_->calls, 1);
  const v1::ServerInfo primary = Primary();
  ASSERT_EQ(primary.stuck_handlers_size(), 1);
  EXPECT_EQ(primary.stuck_handlers(0).table(), "stuck");
  Program status({Built("rowfleet"), "status", "--ip-config",
                  folder_.Write("fleet", fleet_->config().ToString())});
  EXPECT_TRUE(status.AwaitOutput("the push handler held of table \"stuck\" has not returned"));
  EXPECT_OK(stuck_->Assign(id_, Floats{10}));

  hold_->released.Set();
  EXPECT_TRUE(Eventually([&] { return Primary().stuck_handlers().empty(); }));
  EXPECT_OK(stuck_->Push(id_, one_, {.step = 1}));
  EXPECT_EQ(FirstOf(*stuck_), 11);
  ExpectEqualCopies();
}

TEST_P(StuckHandler, GivesWayToTheHandlerThatReplacesIt) {
  Start(kLongestWait);
  const Future push = stuck_->PushAsync(id_, one_);
  ASSERT_TRUE(hold_->entered.WaitUntil(After(kPatience)));
  ASSERT_OK(Must(fleet_->Connect().OpenTable("stuck")).SetPushHandler({"row -= value"}));
  EXPECT_OK(push.Wait());
  hold_->released.Set();
  ASSERT_TRUE(hold_->returned.WaitUntil(After(kPatience)));
  EXPECT_EQ(FirstOf(*stuck_), -1);
  ExpectEqualCopies();
}

// The calls queue up behind a batch, and are then sent together, two stuck tables' first.
TEST_P(StuckHandler, HoldsUpNoAsynchronousCallThatWasSentWithIt) {
  Start(kLongestWait);
  constexpr int kRounds = 20;
  constexpr int kRepeats = 40;  // They take several messages.
  const IdList repeats(kRepeats, 0);
  const Floats ones(kRepeats, 1);
  const Table stuck_too = Make("stuck too", "held");
  Floats unused(3);
  client_->RunAsync(Batch()
                        .Pull(*stuck_, id_, std::span(unused).first(1))
                        .Pull(stuck_too, id_, std::span(unused).subspan(1, 1))
                        .Pull(*other_, id_, std::span(unused).last(1))
                        .Push(Make("gate", "gate"), id_, one_));
  std::vector<Floats> seen(kRounds, Floats(1));
  std::vector<Future> others;
  for (Floats& row : seen) {
    stuck_->PushAsync(id_, one_);
    stuck_too.PushAsync(id_, one_);
    others.push_back(other_->PushAsync(repeats, ones));
    others.push_back(other_->PullAsync(id_, row));
  }
  gate_.Set();
  for (const Future& call : others) EXPECT_TRUE(call.WaitFor(kPatience));
  hold_->released.Set();
  EXPECT_OK(client_->Flush());
  for (int round = 0; round < kRounds; ++round) EXPECT_EQ(seen[round][0], kRepeats * (round + 1));
  EXPECT_EQ(FirstOf(*stuck_), kRounds);
  EXPECT_EQ(hold_->calls, 2 * kRounds);
}

INSTANTIATE_TEST_SUITE_P(Copies, StuckHandler, ::testing::Values(1, 2));

class StuckHandlerAlone : public StuckHandler {};

TEST_P(StuckHandlerAlone, ForPullsTakesFewThreadsAndOutlivesItsServer) {
  Start(kShortTimeout);
  ASSERT_OK(stuck_->SetPullHandler({"held"}));
  const auto pull = [&] { return stuck_->Pull<float>(id_).status(); };
  for (int i = 0; i < 20; ++i) EXPECT_ERROR(pull(), kDeadlineExceeded, "another pull handler");
  EXPECT_EQ(hold_->calls, 1);
  EXPECT_OK(other_->Push(id_, one_));
  ASSERT_OK(client_->Close());
  fleet_.reset();
  hold_->released.Set();
  // The handler's thread lets go of the function last.
  EXPECT_TRUE(Eventually([&] { return hold_.use_count() == 1; }));
  EXPECT_TRUE(hold_->returned.IsSet());
}

TEST_P(StuckHandlerAlone, WithAFullQueueLeavesRoomForOtherTables) {
  Start(kLongestWait);
  for (int i = 0; i < 1024; ++i) stuck_->PushAsync(id_, one_);
  EXPECT_OK(other_->PushAsync(id_, one_).Wait());
  hold_->released.Set();
  EXPECT_OK(client_->Barrier());
  EXPECT_EQ(FirstOf(*stuck_), 1024);
}

INSTANTIATE_TEST_SUITE_P(Copies, StuckHandlerAlone, ::testing::Values(1));

TEST(PushHandlers, ThatReturnSoonAreCalledOneAtATime) {
  std::atomic<int> running = 0;
  std::atomic<int> overlaps = 0;
  const EmbeddedFleet fleet([&](ServerOptions& options) {
    options.handlers.push["watch"] = [&](const HandlerCall& /*call*/) {
      if (++running > 1) ++overlaps;
      std::this_thread::yield();
      --running;
    };
  });
  const Client client = fleet.Connect();
  std::vector<std::jthread> pushers;
  for (const char* name : {"a", "b", "c"}) {
    pushers.emplace_back([&, name] {
      const Table table =
          Must(client.CreateTable({.name = name, .shape = {2}, .push_handler = {"watch"}}));
      for (int i = 0; i < 20; ++i) EXPECT_OK(table.Push(IdList{0, 0, 0}, Floats(3)));
    });
  }
  pushers.clear();
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace rowfleet
