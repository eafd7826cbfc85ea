// The calls on a keyed table, through a fleet.
#include <future>

#include "net/wire/rows_codec.h"
#include "tests/keyed/scenario.h"
#include "tests/support/proxy.h"

namespace rowfleet {
namespace {

TEST(KeyedCalls, AgreeWithADictionary) {
  const TestFleet fleet({.partitions = 3, .flags = {ExamplePluginFlag()}});
  ExpectLikeADictionary(fleet.config(), {});
  ExpectLikeADictionary(fleet.config(), {.admit_after = 3});
}

// Long enough for the index and the arrays to grow, and for the kernels to use several threads.
TEST(KeyedCalls, GiveADenseTablesBitsWhateverTheChunks) {
  constexpr int64_t kRows = kSanitized ? 6000 : 30'000;
  const TestFleet fleet({.flags = {"--threads=3"}});
  std::mt19937 random(1);
  IdList ids(kRows);
  for (int64_t& id : ids) id = static_cast<int64_t>(random() % kRows);
  const auto train = [&](size_t chunk_bytes, const std::optional<KeyedOptions>& keyed) {
    const Client client = fleet.Connect({.chunk_bytes = chunk_bytes});
    const Table table = Must(client.CreateTable({.name = "t",
                                                 .shape = {keyed ? 0 : kRows, 2, 16},
                                                 .initializer = Uniform{-1, 1, 5},
                                                 .push_handler = {"adam", {}, Repeats::kMean},
                                                 .keyed = keyed},
                                                IfExists::kReplace));
    const int dropped = keyed ? keyed->admit_after - 1 : 0;
    for (int push = 0; push < dropped + 2; ++push) {
      EXPECT_OK(table.Push(ids, Must(table.Pull<float>(ids))));
    }
    EXPECT_EQ(Must(table.Size()), keyed ? std::set(ids.begin(), ids.end()).size() : kRows);
    return Must(table.Pull<float>(Iota(kRows)));
  };
  const Floats dense = train(4 << 20, std::nullopt);
  EXPECT_TRUE(train(4 << 20, KeyedOptions()) == dense);
  EXPECT_TRUE(train(20'000, KeyedOptions{.admit_after = 2}) == dense);
}

TEST(KeyedCalls, TakeEveryDtypeAndRowsOfOneElement) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const IdList keys = NthKeys(6);
  for (const DType dtype : kAllDTypes) {
    const Table table = Must(client.CreateTable({.name = Cat(NameOf(dtype)),
                                                 .dtype = dtype,
                                                 .shape = {0},
                                                 .initializer = Constant{1},
                                                 .push_handler = {"max"},
                                                 .keyed = KeyedOptions()}));
    const IdList zeros(keys.size());
    ASSERT_OK(table.Push(keys, {zeros.data(), dtype, {std::ssize(keys)}}));
    ASSERT_OK(table.Erase(NthKeys(2)));
    EXPECT_THAT(FoundIn(table, keys), ElementsAre(0, 0, 1, 1, 1, 1));
    EXPECT_EQ(Must(table.CountNonzero()), 4) << NameOf(dtype);
  }
}

TEST(KeyedCalls, OnTheSameHostNeedNoRequestAlsoAfterTheTableHasGrown) {
  const TestFleet fleet({.partitions = 1});
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable(
      {.name = "t", .shape = {0}, .initializer = Constant{3}, .keyed = KeyedOptions()}));
  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  const auto rows_served = [&] {
    const v1::Readings readings =
        Must(Invoke(channel, methods::kRead, {v1::ReadingsRequest()}, {After(kPatience)}));
    const auto& traffic = readings.tables(0).traffic();
    return traffic.contains("pull") ? traffic.at("pull").rows() : 0;
  };
  for (const int64_t keys : {1, 10'000}) {
    ASSERT_OK(table.Push(NthKeys(keys), Floats(keys, 1)));
    // Several pulls, as the last may not have been counted yet.
    EXPECT_TRUE(Eventually([&] {
      const uint64_t before = rows_served();
      for (int pull = 0; pull < 5; ++pull) {
        EXPECT_THAT(Must(table.Pull<float>(NthKeys(2, keys - 1))), ElementsAre(1, 3));
      }
      return rows_served() == before;
    }));
  }
}

TEST(KeyedCalls, APullHandlerAppliesToUnknownKeysToo) {
  const TestFleet fleet({.flags = {ExamplePluginFlag()}});
  for (const bool same_host : {false, true}) {
    const Client client = fleet.Connect({.same_host = same_host});
    const Table table = Must(client.CreateTable(
        {.name = "t", .shape = {0, 4}, .initializer = Constant{3}, .keyed = KeyedOptions()},
        IfExists::kReplace));
    ASSERT_OK(table.Push(IdList{-1}, Floats{0, 0, 0, 2}));
    const auto expect = [&](const char* handler, float known, float initial, float zero) {
      SCOPED_TRACE(handler);
      ASSERT_OK(table.SetPullHandler({handler}));
      const Floats rows = Must(table.Pull<float>(IdList{-1, INT64_MIN}));
      EXPECT_THAT((Floats{rows[3], rows[7]}), ElementsAre(known, initial));
      EXPECT_THAT(Must(table.WithMissing(Missing::kZeros).Pull<float>(IdList{5})), Each(zero));
      Floats pooled(4);
      ASSERT_OK(table.PullPooled({IdList{-1, 5}, IdList{0}, Floats{1, 3}, Pooling::kMean}, pooled));
      EXPECT_EQ(pooled[3], (known + 3 * initial) / 4);
    };
    expect("value = row * 2 + 1", 5, 7, 1);
    expect("float16", 2, 3, 0);
    expect("unit_length", 1, 0.5, 0);
    EXPECT_EQ(Must(table.Size()), 1);
  }
}

TEST(KeyedCalls, AHandlerThatThrowsAdmitsAndEvictsNobody) {
  const TestFleet fleet({.partitions = 1, .flags = {ExamplePluginFlag()}});
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t",
                                               .shape = {0},
                                               .push_handler = DictionaryModel::Handlers().back(),
                                               .keyed = KeyedOptions{.capacity = 1}}));
  ASSERT_OK(table.Push(IdList{7}, Floats{1}));
  EXPECT_ERROR(table.Push(IdList{8, INT64_MIN}, Floats{1, NAN}), kFailedPrecondition,
               "row -9223372036854775808 is not finite");
  EXPECT_THAT(FoundIn(table, {7, 8, INT64_MIN}), ElementsAre(1, 0, 0));
}

TEST(KeyedCalls, AStepIsOneWriteOfAllItsRanks) {
  const TestFleet fleet({.flags = {ExamplePluginFlag()}, .copies = 2});
  const TableSpec spec{.name = "t",
                       .shape = {0, 3},
                       .initializer = Normal{.seed = 1},
                       .keyed = KeyedOptions{.capacity = 41, .admit_after = 2}};
  const Client first = fleet.Connect(Member(0, 2));
  const Client second = fleet.Connect(Member(1, 2));
  const std::array tables = {Must(first.CreateTable(spec)), Must(second.CreateTable(spec))};
  DictionaryModel model(spec, 2);
  std::mt19937 random(1);
  int64_t step = 0;
  for (const Handler& handler : DictionaryModel::Handlers()) {
    ASSERT_OK(tables[0].SetPushHandler(handler));
    model.SetHandler(handler.name);
    for (int round = 0; round < 6; ++round, ++step) {
      IdList keys(40);
      for (int64_t& key : keys) key = NthKey(random() % 90);
      Floats values(keys.size() * 3);
      for (float& value : values) value = static_cast<float>(random() % 100) / 7;
      const size_t cut = round == 0 ? 0 : random() % keys.size();
      const Future half = tables[0].PushAsync(Ids(keys).first(cut),
                                              std::span(values).first(3 * cut), {.step = step});
      ASSERT_OK(tables[1].Push(Ids(keys).subspan(cut), std::span(values).subspan(3 * cut),
                               {.step = step}));
      ASSERT_OK(half.Wait());
      model.Push(keys, values);
      ASSERT_EQ(Must(tables[0].Pull<float>(NthKeys(90))),
                model.Pull(NthKeys(90), Missing::kInitial))
          << handler.name << ", step " << step;
    }
  }
  EXPECT_GT(model.evictions(), 0);
  EXPECT_OK(Verify(fleet.config()));
}

// The client's replies are lost, and meanwhile a caller that bypasses the proxy adds the key again.
TEST(KeyedCalls, AnEraseThatWasAppliedButNotAnsweredCountsOnce) {
  const UniqueFd hidden_port = Must(BindTcp({"127.0.0.1", 0}));
  TestFleet fleet({.partitions = 1, .start = false});
  Proxy proxy(fleet.config().servers[0].port, PortOf(hidden_port));
  fleet.Start(0, {Cat("--bind=127.0.0.1:", PortOf(hidden_port))});
  const Client client = fleet.Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {0}, .keyed = KeyedOptions()}));
  ASSERT_OK(table.Push(IdList{0}, Floats{1}));

  Address direct = fleet.config().servers[0];
  direct.port = PortOf(hidden_port);
  Poller poller;
  Channel channel(poller, direct, {});
  v1::RowsRequest request;
  request.mutable_header()->set_generation(Must(Describe(fleet.config(), 0)).generation());
  request.mutable_header()->set_table_id(1);
  const auto send = [&](v1::RowsRequest::Operation operation) {
    request.mutable_header()->set_operation(operation);
    const Method<v1::RowsRequest, v1::RowsReply> exchange{kExchangePath};
    const v1::RowsReply reply = Must(Invoke(channel, exchange, {request}, {After(kPatience)}));
    EXPECT_OK(StatusOf(reply.header()));
    return reply.header().count();
  };

  proxy.LoseReplies();
  auto erase = std::async(std::launch::async, [&] { return table.Erase(IdList{0}); });
  EXPECT_TRUE(Eventually([&] { return send(v1::RowsRequest::OPERATION_COUNT_KEYS) == 0; }));
  request.set_ids(std::string(sizeof(int64_t), '\0'));
  request.set_rows(std::string(sizeof(float), '\0'));
  send(v1::RowsRequest::OPERATION_PUSH);
  proxy.Cut();
  EXPECT_OK(erase.get());
  EXPECT_THAT(FoundIn(table, {0}), ElementsAre(1));
}

TEST(KeyedCalls, ThatAreWrongAreRefusedWithTheReason) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const auto create = [&](const KeyedOptions& keyed, int64_t rows = 0,
                          const std::string& policy = "range") {
    return client.CreateTable({.name = "t", .shape = {rows, 2}, .policy = policy, .keyed = keyed});
  };
  EXPECT_ERROR(create({}, 10), kInvalidArgument, "must begin with 0");
  EXPECT_ERROR(create({}, 0, "interleaved"), kInvalidArgument, "takes no policy");
  EXPECT_ERROR(create({.capacity = 0}), kInvalidArgument, "capacity is 0");
  EXPECT_ERROR(create({.capacity = 1}), kInvalidArgument, "2 partitions");
  EXPECT_ERROR(create({.admit_after = 0}), kInvalidArgument, "admit_after is 0");
  EXPECT_ERROR(create({.admit_after = 1001}), kInvalidArgument, "1 to 1000");
  EXPECT_ERROR(create({.ttl = NAN}), kInvalidArgument, "ttl is nan");
  EXPECT_ERROR(client.CreateTable({.name = "t", .shape = {2}, .policy = "hashed"}),
               kInvalidArgument, "\"hashed\"");
  EXPECT_THAT(Must(client.ListTables()), IsEmpty());

  const Table table = Must(create({.capacity = 10}));
  EXPECT_FALSE(Must(create({.capacity = 10})).created());
  EXPECT_ERROR(create({.capacity = 11}), kAlreadyExists, "capacity");
  EXPECT_ERROR(client.CreateTable({.name = "t", .shape = {0, 2}}), kAlreadyExists, "keyed");
  EXPECT_ERROR(table.Push(IdList{1}, Floats{1}), kInvalidArgument, "");
  Floats not_bools(1);
  EXPECT_ERROR(table.Contains(IdList{1}, not_bools), kInvalidArgument, "bool");
  EXPECT_EQ(Must(table.Size()), 0);

  const ScanVisitor refuse = [](Ids, const TensorView&) { return Aborted("enough"); };
  EXPECT_OK(table.Scan(refuse));
  ASSERT_OK(table.Push(IdList{1}, Floats{1, 2}));
  EXPECT_ERROR(table.Scan(refuse), kAborted, "enough");
  EXPECT_ERROR(table.Scan(refuse, {.piece_keys = 0}), kInvalidArgument, "0");

  const Table dense = Must(client.CreateTable({.name = "dense", .shape = {2}}));
  std::array<bool, 1> found{};
  EXPECT_ERROR(dense.Contains(IdList{1}, found), kInvalidArgument, "keyed");
  EXPECT_ERROR(dense.Erase(IdList{1}), kInvalidArgument, "keyed");
  EXPECT_ERROR(dense.Scan(refuse), kInvalidArgument, "keyed");
}

}  // namespace
}  // namespace rowfleet
