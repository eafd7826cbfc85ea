#include <atomic>
#include <cmath>
#include <future>
#include <random>
#include <set>

#include "kernels/gpu/gpu_device.h"
#include "net/rpc/typed_call.h"
#include "net/wire/rows_codec.h"
#include "server/runtime/device_registry.h"
#include "tests/kernels/conformance.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/emulated_gpu.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// Small integers, which every dtype holds, which sum exactly, and which make many ties.
Doubles SmallWholeNumbers(size_t count, std::mt19937_64& random) {
  Doubles numbers(count);
  for (double& number : numbers) number = static_cast<int>(random() % 9) - 4;
  return numbers;
}

// Fills the table with rows for `ids`, and checks its searches against a plain sort.
void ExpectNearestLikeASort(const Table& table, const IdList& ids, int64_t queries, int64_t k) {
  std::mt19937_64 random(1);
  const auto width = static_cast<int64_t>(table.row_elements());
  const DType exact = ExactDType(table.dtype());
  const Doubles rows = SmallWholeNumbers(ids.size() * width, random);
  const Doubles asked = SmallWholeNumbers(queries * width, random);
  ASSERT_OK(table.Assign(
      ids, {Encode(table.dtype(), rows).data(), table.dtype(), {std::ssize(ids), width}}));
  for (const Metric metric : {Metric::kDot, Metric::kL2}) {
    Neighbors expected{std::min<int64_t>(k, std::ssize(ids))};
    for (int64_t query = 0; query < queries; ++query) {
      std::vector<std::pair<double, int64_t>> ranked;
      for (size_t row = 0; row < ids.size(); ++row) {
        double cost = 0;
        for (int64_t i = 0; i < width; ++i) {
          const double q = asked[query * width + i], r = rows[row * width + i];
          cost += metric == Metric::kDot ? -q * r : (q - r) * (q - r);
        }
        ranked.emplace_back(cost, ids[row]);
      }
      std::sort(ranked.begin(), ranked.end());
      for (const auto& [cost, id] : std::span(ranked).first(expected.k)) {
        expected.ids.push_back(id);
        expected.scores.push_back(metric == Metric::kDot ? -cost : Rounded(exact, std::sqrt(cost)));
      }
    }
    const Neighbors found =
        Must(table.Nearest({Encode(exact, asked).data(), exact, {queries, width}}, k, metric));
    EXPECT_EQ(found.k, expected.k);
    EXPECT_EQ(found.ids, expected.ids);
    EXPECT_EQ(found.scores, expected.scores);
  }
}

TEST(NearestRows, AgreeWithASortOfADenseTable) {
  const TestFleet fleet({.partitions = 3, .flags = {"--threads=3"}});
  // Requests and replies take many messages.
  const Client client = fleet.Connect({.chunk_bytes = 1001});
  const auto dense = [&](DType dtype, const Shape& shape) {
    return Must(
        client.CreateTable({.name = "t", .dtype = dtype, .shape = shape}, IfExists::kReplace));
  };
  for (const DType dtype : kFloatingDTypes) {
    SCOPED_TRACE(NameOf(dtype));
    ExpectNearestLikeASort(dense(dtype, {400, 150}), Iota(400), 3, 40);
  }
  // Several batches, a partition with no rows, and more rows asked for than there are.
  ExpectNearestLikeASort(dense(DType::kFloat32, {2, 2}), Iota(2), 1100, INT64_MAX);
  ExpectNearestLikeASort(dense(DType::kFloat32, {5, 2}), Iota(5), 2, 9);
  ExpectNearestLikeASort(dense(DType::kFloat32, {5, 2}), Iota(5), 0, 9);
}

TEST(NearestRows, AreAmongTheKeysThatAKeyedTableHas) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {0, 40}, .keyed = KeyedOptions()}));
  EXPECT_EQ(Must(table.Nearest(Floats(80), 5)).k, 0);

  const IdList erased = Iota(900, 1);
  ASSERT_OK(table.Assign(erased, Floats(erased.size() * 40, 100)));
  IdList keys = Iota(300, -299);
  keys.insert(keys.end(), {INT64_MIN, INT64_MAX});
  ASSERT_OK(table.Assign(keys, Floats(keys.size() * 40)));
  ASSERT_OK(table.Erase(erased));
  ExpectNearestLikeASort(table, keys, 3, 7);
  ExpectNearestLikeASort(table, keys, 1, 1000);
}

TEST(NearestRows, AreFoundOnAGpu) {
  DeviceRegistry::SetGpuOpenerForTest([](int index) {
    return MakeGpuDevice(MakeEmulatedGpu(index, std::make_shared<EmulatedGpuControls>()));
  });
  {
    const EmbeddedFleet fleet([](ServerOptions& options) { options.device = "cuda:0"; });
    const Client client = fleet.Connect();
    ExpectNearestLikeASort(Must(client.CreateTable({.name = "dense", .shape = {90, 5}})), Iota(90),
                           2, 6);
    ExpectNearestLikeASort(
        Must(client.CreateTable({.name = "keyed", .shape = {0, 5}, .keyed = KeyedOptions()})),
        Iota(90, -40), 2, 6);
  }
  DeviceRegistry::SetGpuOpenerForTest(nullptr);
}

TEST(NearestRows, IgnoreThePullHandlerAndCanBeOfAHandlersState) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t",
                                               .shape = {3, 2},
                                               .push_handler = {"adagrad"},
                                               .pull_handler = {"value = -row"}}));
  ASSERT_OK(table.Push(IdList{1}, Floats{0, 2}));
  ASSERT_OK(table.Assign(Iota(3), Floats{-3, 0, 0, 0, 30, 40}));
  const Neighbors found = Must(table.Nearest(Floats{8, 0}, 3, Metric::kCosine));
  EXPECT_THAT(found.ids, ElementsAre(2, 1, 0));
  EXPECT_THAT(found.scores, ElementsAre(0.6F, 0, -1));
  const Table state = Must(table.State(Must(table.Describe()).state[0]));
  EXPECT_THAT(Must(state.Nearest(Floats{1, 1}, 1)).ids, ElementsAre(1));
}

TEST(NearestRows, AreWholeAndDistinctWhileKeysComeAndGo) {
  constexpr int64_t kKeys = 300, kWidth = 256;
  const TestFleet fleet({.partitions = 1, .flags = {"--threads=2"}});
  const Client client = fleet.Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {0, kWidth}, .keyed = KeyedOptions()}));
  // Every element of a row is its key or the negative, so a row that is torn, or is another key's,
  // has the wrong sum. The even keys stay, and the odd ones move among the slots.
  const auto assign = [&](const IdList& keys, int64_t sign) {
    Floats rows;
    for (const int64_t key : keys) rows.insert(rows.end(), kWidth, static_cast<float>(sign * key));
    EXPECT_OK(table.Assign(keys, rows));
  };
  assign(Iota(kKeys), 1);
  std::atomic<bool> stop = false;
  std::atomic<int> writes = 0;
  auto writer = std::async(std::launch::async, [&] {
    std::mt19937_64 random(1);
    IdList keys = Iota(kKeys);
    for (; !stop; ++writes) {
      std::shuffle(keys.begin(), keys.end(), random);
      IdList odd = keys;
      std::erase_if(odd, [](int64_t key) { return key % 2 == 0; });
      EXPECT_OK(table.Erase(odd));
      assign(keys, writes % 2 == 0 ? -1 : 1);
    }
  });
  for (int searches = 0; (searches < 20 || writes < 20) && !HasFailure(); ++searches) {
    const absl::StatusOr<Neighbors> result = table.Nearest(Floats(kWidth, 1), kKeys);
    EXPECT_OK(result);
    const Neighbors found = result.value_or(Neighbors());
    for (size_t i = 0; i < found.ids.size(); ++i) {
      EXPECT_EQ(std::abs(found.scores[i]), found.ids[i] * kWidth);
    }
    EXPECT_EQ(std::set(found.ids.begin(), found.ids.end()).size(), found.k);
    EXPECT_EQ(std::ranges::count_if(found.ids, [](int64_t key) { return key % 2 == 0; }),
              kKeys / 2);
  }
  stop = true;
  writer.get();
}

TEST(NearestRows, BadCallsAndRequestsAreRefused) {
  const TestFleet fleet({.partitions = 1, .flags = {"--max-memory=9M"}});
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {1100000, 2}}));
  const Table whole = Must(client.CreateTable({.name = "i", .dtype = DType::kInt32, .shape = {4}}));
  const Floats query = {1, 2};
  EXPECT_ERROR(whole.Nearest(query, 1), kInvalidArgument, "floating-point table, not int32");
  EXPECT_ERROR(table.Nearest(query, 0), kInvalidArgument, "nearest in \"t\": k is 0");
  EXPECT_ERROR(table.Nearest(query, 2000000), kInvalidArgument, "at most 1048576");
  EXPECT_ERROR(table.Nearest(query, 1000000), kResourceExhausted, "--max-memory");
  EXPECT_ERROR(table.Nearest(query, 1, static_cast<Metric>(3)), kInvalidArgument,
               "metric number 3");
  EXPECT_ERROR(table.Nearest(Doubles{1, 2}, 1), kInvalidArgument, "takes float32");
  EXPECT_ERROR(table.Nearest(Floats(3), 1), kInvalidArgument, "the buffer has 3");
  EXPECT_ERROR(table.Nearest({query, {2, 1}}, 1), kInvalidArgument, "shape [1]");
  EXPECT_ERROR(table.Nearest(Floats{1, 2, NAN, 4}, 1), kInvalidArgument, "element 0 of query 1");

  // The server makes the same checks, for clients in other languages.
  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  const auto send = [&](uint64_t table_id, uint32_t k, int metric, const Floats& queries) {
    v1::RowsRequest request;
    v1::RowsRequest::Header& header = *request.mutable_header();
    header.set_operation(v1::RowsRequest::OPERATION_NEAREST);
    header.set_generation(Must(Describe(fleet.config(), 0)).generation());
    header.set_table_id(table_id);
    header.mutable_nearest()->set_k(k);
    header.mutable_nearest()->set_metric(static_cast<v1::RowsRequest::Nearest::Metric>(metric));
    const auto* bytes = reinterpret_cast<const char*>(queries.data());
    request.mutable_rows()->assign(bytes, bytes + queries.size() * sizeof(float));
    const Method<v1::RowsRequest, v1::RowsReply> exchange{kExchangePath};
    return StatusOf(Must(Invoke(channel, exchange, {request}, {After(kPatience)})).header());
  };
  EXPECT_ERROR(send(2, 1, 0, query), kInvalidArgument, "not int32");
  EXPECT_ERROR(send(1, 0, 0, query), kInvalidArgument, "k is 0");
  EXPECT_ERROR(send(1, 1, 3, query), kInvalidArgument, "metric number 3");
  EXPECT_ERROR(send(1, 1, 0, {}), kInvalidArgument, "no queries");
  EXPECT_ERROR(send(1, 1, 0, Floats(3)), kInvalidArgument, "12 bytes of queries");
  EXPECT_ERROR(send(1, 1, 0, {1, INFINITY}), kInvalidArgument, "must be finite");
  EXPECT_ERROR(send(1, 1, 0, Floats(2050)), kInvalidArgument, "1025 queries");
  EXPECT_ERROR(send(1, UINT32_MAX, 0, query), kInvalidArgument, "k of 1100000");
}

}  // namespace
}  // namespace rowfleet
