// Synchronous steps, through a fleet.
#include <future>

#include "tests/kernels/conformance.h"
#include "tests/support/proxy.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// Each of a job's trainers has a client and a handle to "w".
class Trainers {
 public:
  Trainers(const TestFleet& fleet, int count, const TableSpec& spec, ClientOptions options = {}) {
    for (int rank = 0; rank < count; ++rank) {
      if (options.job.empty()) options.job = "test";
      options.rank = rank;
      options.world_size = std::max(options.world_size, count);
      clients.push_back(fleet.Connect(options));
      tables.push_back(Must(clients.back().CreateTable(spec)));
    }
  }

  // All at once.
  std::vector<absl::Status> Each(const std::function<absl::Status(int rank)>& act) const {
    std::vector<std::future<absl::Status>> running(clients.size());
    for (int rank = 0; rank < std::ssize(running); ++rank)
      running[rank] = std::async(std::launch::async, act, rank);
    std::vector<absl::Status> results(running.size());
    std::ranges::transform(running, results.begin(), [](auto& one) { return one.get(); });
    return results;
  }

  // Each pushes 1 to both rows.
  std::vector<absl::Status> Step(const std::vector<int64_t>& numbers) const {
    return Each([&](int rank) {
      return tables[rank].Push(Iota(2), Floats{1, 1}, {numbers[rank]});
    });
  }

  Floats Rows() const { return Must(tables[0].Pull<float>(Iota(tables[0].rows()))); }

  std::vector<Client> clients;
  std::vector<Table> tables;
};

MATCHER(IsOk, "") { return arg.ok(); }
MATCHER_P2(FailsWith, code, words, "") { return static_cast<bool>(Failed(arg, code, words)); }

const TableSpec& TwoCounters() {
  static const TableSpec spec{.name = "w", .shape = {2}, .push_handler = {"add"}};
  return spec;
}

// What the trainers push in steps must equal one client's pushes of it all, joined in rank order.
void ExpectStepsEqualJoinedPushes(const TestFleet& fleet, const Handler& handler,
                                  const ClientOptions& options, int steps) {
  constexpr int64_t kRows = 30;
  constexpr int64_t kWidth = 17;
  TableSpec spec{.name = handler.name, .shape = {kRows, kWidth}, .push_handler = handler};
  const Trainers trainers(fleet, 3, spec, options);
  spec.name += ", joined";
  const Table joined = Must(trainers.clients[0].CreateTable(spec));
  std::mt19937_64 random(1);
  for (int step = 0; step < steps; ++step) {
    std::optional<double> rate;
    if (handler.name == "adam") rate = 0.1 / (1 + step);
    std::array<IdList, 3> ids;
    std::array<Floats, 3> values;
    IdList all_ids;
    Floats all_values;
    for (int rank = 0; rank < 3; ++rank) {
      ids[rank] = RandomIds(step % 4 == rank || step == 3 ? 0 : 50, kRows, random);
      const Doubles numbers = RandomNumbers(DType::kFloat32, ids[rank].size() * kWidth, random);
      values[rank].assign(numbers.begin(), numbers.end());
      all_ids.insert(all_ids.end(), ids[rank].begin(), ids[rank].end());
      all_values.insert(all_values.end(), numbers.begin(), numbers.end());
    }
    ASSERT_OK(joined.Push(all_ids, all_values, {.learning_rate = rate}));
    const Floats expected = Must(joined.Pull<float>(Iota(kRows)));
    ASSERT_THAT(trainers.Each([&](int rank) {
      RF_RETURN_IF_ERROR(trainers.tables[rank].Push(ids[rank], values[rank], {10 * step, rate}));
      return Must(trainers.tables[rank].Pull<float>(Iota(kRows))) == expected
                 ? absl::OkStatus()
                 : Internal("the rows differ");
    }),
                Each(IsOk()))
        << handler.name << ", step " << step;
  }
}

TEST(SynchronousSteps, ApplyAllRanksAsOnePushInRankOrder) {
  const TestFleet fleet;
  ExpectStepsEqualJoinedPushes(fleet, {"adam", {}, Repeats::kMean},
                               {.job = "a", .chunk_bytes = 300}, 8);
  ExpectStepsEqualJoinedPushes(fleet, {"assign"}, {.job = "b"}, 8);
  ExpectStepsEqualJoinedPushes(fleet, {"m = m / 2 + value; row -= m"}, {.job = "c"}, 8);
}

TEST(SynchronousSteps, CountEachRankOnceThroughCutAfterCut) {
  const UniqueFd hidden_port = Must(BindTcp({"127.0.0.1", 0}));
  TestFleet fleet({.partitions = 2, .start = false});
  Proxy proxy(fleet.config().servers[1].port, PortOf(hidden_port));
  fleet.Start(0);
  fleet.Start(1, {Cat("--bind=127.0.0.1:", PortOf(hidden_port))});
  proxy.CutEvery(20'000);
  ExpectStepsEqualJoinedPushes(fleet, {"adam"}, {.chunk_bytes = 300}, 40);
  EXPECT_GT(proxy.cuts(), 4);
}

TEST(SynchronousSteps, HoldUpNeitherOtherPushesNorAnotherJob) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters());
  const Floats hundreds = {100, 100};
  Floats seen(2);
  const Future waiting = trainers.tables[0].PushAsync(Iota(2), hundreds, {.step = 7});
  const Future pull = trainers.tables[0].PullAsync(Iota(2), seen);
  const Trainers others(fleet, 2, TwoCounters(), {.job = "other"});
  EXPECT_THAT(others.Step({0, 0}), Each(IsOk()));
  ASSERT_OK(trainers.tables[1].Push(Iota(2), Floats{1, 1}));
  EXPECT_THAT(others.Rows(), Each(3));
  EXPECT_FALSE(waiting.IsDone() || pull.IsDone());
  ASSERT_OK(trainers.tables[1].Push({}, {}, {.step = 7}));
  ASSERT_OK(waiting.Wait());
  ASSERT_OK(pull.Wait());
  EXPECT_THAT(seen, Each(103));
}

TEST(SynchronousSteps, OfOneBatchMayComeInAnyOrderAndAPullFollowsThem) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters());
  const IdList ids = Iota(2);
  const Floats ones = {1, 1};
  EXPECT_THAT(trainers.Each([&](int rank) {
    const Client& client = trainers.clients[rank];
    const std::array tables = {
        trainers.tables[rank],
        Must(client.CreateTable({.name = "b", .shape = {2}, .push_handler = {"add"}}))};
    Floats seen(2);
    Floats early(2);
    RF_RETURN_IF_ERROR(client.Run(Batch()
                                      .Push(tables[rank], ids, ones, {0})
                                      .Pull(tables[rank], ids, early)
                                      .Push(tables[1 - rank], ids, ones, {0})
                                      .Push(tables[0], ids, ones, {1})
                                      .Pull(tables[0], ids, seen)));
    EXPECT_THAT(early, Each(2));
    EXPECT_THAT(seen, Each(4));
    return absl::OkStatus();
  }),
              Each(IsOk()));
}

TEST(SynchronousSteps, ThatWaitHoldUpNoCallOnAnotherTable) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters());
  const auto open = [&](int rank, const char* name) {
    return Must(trainers.clients[rank].CreateTable({.name = name, .shape = {2}}));
  };
  const Future first = trainers.tables[0].PushAsync({}, {}, {0});
  Floats rows(2);
  ASSERT_OK(open(0, "features").PullAsync(Iota(2), rows).Wait());
  const Future second = open(0, "b").PushAsync({}, {}, {0});
  ASSERT_OK(open(1, "b").Push({}, {}, {0}));
  ASSERT_OK(second.Wait());
  EXPECT_FALSE(first.IsDone());
  ASSERT_OK(trainers.tables[1].Push({}, {}, {0}));
  EXPECT_OK(first.Wait());
}

TEST(SynchronousSteps, ThatAServerCannotHoldFailForEveryone) {
  const TestFleet fleet({.partitions = 1, .flags = {"--max-memory=1M"}});
  const Trainers trainers(fleet, 2, {.name = "w", .shape = {100, 1024}, .push_handler = {"add"}});
  IdList ids(5000);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(i % 100);
  const Floats ones(ids.size() * 1024, 1);
  for (const absl::Status& status :
       trainers.Each([&](int rank) { return trainers.tables[rank].Push(ids, ones, {0}); })) {
    EXPECT_THAT(MessageOf(status),
                AllOf(HasSubstr("cannot hold the step"), HasSubstr("no partition applied it")));
  }
  EXPECT_THAT(trainers.Each([&](int rank) {
    return rank == 0 ? trainers.tables[0].Push(ids, ones, {1})
                     : trainers.tables[1].Push({}, {}, {1});
  }),
              Each(IsOk()));
  EXPECT_THAT(trainers.Rows(), Each(50));
}

TEST(SynchronousSteps, AWrongNumberOrRateFailsEveryoneAndTheNextStepWorks) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 3, TwoCounters());
  EXPECT_THAT(trainers.Step({4, 4, 4}), Each(IsOk()));
  EXPECT_THAT(
      trainers.Step({5, 5, 6}),
      Each(AllOf(
          FailsWith(StatusCode::kAborted,
                    "trainer 0 is at step 5, and trainer 2 at step 6; go on with a step above 6"),
          FailsWith(StatusCode::kAborted, "(no partition applied it)"))));
  EXPECT_THAT(trainers.Step({7, 4, 7}),
              Each(FailsWith(StatusCode::kAborted, "trainer 1 at step 4")));
  EXPECT_THAT(trainers.Step({4, 4, 4}),
              Each(FailsWith(StatusCode::kAborted, "step 4 has been applied already")));
  EXPECT_THAT(trainers.Each([&](int rank) {
    return trainers.tables[rank].Push({}, {}, {8, rank * 0.5});
  }),
              Each(FailsWith(StatusCode::kAborted, "learning rate 0, and trainer 1 gave 0.5")));
  EXPECT_THAT(trainers.Rows(), Each(3));
  EXPECT_THAT(trainers.Step({9, 9, 9}), Each(IsOk()));
  EXPECT_THAT(trainers.Rows(), Each(6));
}

TEST(SynchronousSteps, StartAfreshWithEachRunOfAJob) {
  const TestFleet fleet;
  for (int run = 1; run <= 2; ++run) {
    const Trainers trainers(fleet, 2, TwoCounters());
    EXPECT_THAT(trainers.Step({0, 0}), Each(IsOk()));
    EXPECT_THAT(trainers.Rows(), Each(2 * run));
  }
}

TEST(SynchronousSteps, ADeadTrainerFailsTheStepByName) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters(), {.world_size = 3});
  std::unique_ptr<Program> third = fleet.StartActor("idle", 2, 3);
  ASSERT_TRUE(third->AwaitOutput("connected"));
  const std::string name = Cat("trainer 2 (pid ", third->pid());
  third.reset();
  EXPECT_THAT(
      trainers.Step({0, 0}),
      Each(AllOf(FailsWith(StatusCode::kAborted, name), FailsWith(StatusCode::kAborted, "is dead"),
                 FailsWith(StatusCode::kAborted, "(no partition applied it)"))));
  EXPECT_THAT(trainers.Rows(), Each(0));
}

TEST(SynchronousSteps, AndABarrierThatWaitForEachOtherBothFailAndTheJobGoesOn) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters());
  EXPECT_THAT(trainers.Each([&](int rank) {
    return rank == 0 ? trainers.clients[0].Barrier()
                     : trainers.tables[1].Push(Iota(2), Floats{1, 1}, {0});
  }),
              Each(FailsWith(StatusCode::kAborted,
                             "trainer 1 is at a synchronous step and trainer 0 at a barrier")));
  EXPECT_THAT(trainers.Step({1, 1}), Each(IsOk()));
  EXPECT_THAT(trainers.Each([&](int rank) { return trainers.clients[rank].Barrier(); }),
              Each(IsOk()));
  EXPECT_THAT(trainers.Rows(), Each(2));
}

TEST(SynchronousSteps, ATrainerThatIsTooLateIsToldSo) {
  const TestFleet fleet;
  const Client hasty =
      fleet.Connect({.job = "test", .rank = 0, .world_size = 2, .barrier_timeout = Duration(50)});
  const Client late = fleet.Connect(Member(1, 2));
  const Table first = Must(hasty.CreateTable(TwoCounters()));
  const Table second = Must(late.OpenTable("w"));
  EXPECT_ERROR(first.Push(Iota(2), Floats{1, 1}, {0}), kDeadlineExceeded,
               "for trainer 1 (no partition applied it)");
  EXPECT_ERROR(second.Push(Iota(2), Floats{1, 1}, {0}), kAborted,
               "trainer 0 gave up: still waiting");
  EXPECT_THAT(Must(first.Pull<float>(Iota(2))), Each(0));
}

TEST(SynchronousSteps, WithAServerDownTheErrorSaysWhichPartitionsApplied) {
  TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters(), {.outage_timeout = Duration(200)});
  fleet.Kill(1);
  EXPECT_THAT(
      trainers.Each([&](int rank) {
        return trainers.tables[rank].Push(Iota(2), Floats{1, 1}, {0});
      }),
      Each(AllOf(FailsWith(StatusCode::kUnavailable, "server 1 at"),
                 FailsWith(StatusCode::kUnavailable, "; partition 1 may have applied it)"))));
}

TEST(SynchronousSteps, AreRefusedToAnObserverAndEndWithTheirTable) {
  const TestFleet fleet;
  const Trainers trainers(fleet, 2, TwoCounters());
  const Client observer = fleet.Connect({.observer = true});
  EXPECT_ERROR(Must(observer.OpenTable("w")).Push({}, {}, {0}), kFailedPrecondition, "observer");
  EXPECT_ERROR(trainers.tables[0].Push({}, {}, {-1}), kInvalidArgument, "is -1");
  const Future waiting = trainers.tables[0].PushAsync({}, {}, {0});
  ASSERT_OK(observer.DeleteTable("w"));
  EXPECT_ERROR(waiting.Wait(), kNotFound, "deleted");
}

}  // namespace
}  // namespace rowfleet
