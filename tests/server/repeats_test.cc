// Long writes of repeated ids, which a server reduces as they arrive.
#include <random>

#include "kernels/update.h"
#include "server/storage/repeat_reducer.h"
#include "tests/kernels/conformance.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

constexpr int kRepeatedRows = 5;

// The rows that the kernel makes of a push.
Bytes AfterPush(const UpdateRule& rule, const ArraySpec& array, Bytes table, const IdList& ids,
                const Bytes& values) {
  std::vector<LocalRow> rows;
  std::vector<const std::byte*> pointers;
  for (size_t i = 0; i < ids.size(); ++i) {
    rows.push_back(LocalRow{ids[i]});
    pointers.push_back(&values[i * array.row_bytes()]);
  }
  RowVersions versions;
  ThreadPool pool(1);
  const RowArray target{table.data(), array.dtype, kRepeatedRows, array.row_elements};
  ApplyUpdate({rule, target, {}, &versions, rows, pointers}, pool);
  return table;
}

TEST(RepeatReducer, GivesTheSameBitsHoweverTheBytesArrive) {
  std::mt19937 random(1);
  const auto numbers = [&](DType dtype, size_t count) {
    Doubles some(count);
    for (double& number : some) number = static_cast<double>(random() % 2000) / 17;
    if (IsFloating(dtype)) some[random() % count] = random() % 4 == 0 ? std::nan("") : -0.0;
    return Encode(dtype, some);
  };
  int reduced_cases = 0;
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kInt8, DType::kInt64}) {
    for (const Handler& handler :
         std::vector<Handler>{{"assign"},
                              {"add"},
                              {"min"},
                              {"max"},
                              {"sgd"},
                              {"sgd", {}, Repeats::kMean},
                              {"row = row * 3 + value"},
                              {"row = row * 3 + value", {}, Repeats::kSum}}) {
      SCOPED_TRACE(Cat(NameOf(dtype), " ", handler.name));
      const ArraySpec array{"", dtype, {3}, 3};
      const absl::StatusOr<UpdateRule> rule = UpdateRule::From(handler, dtype);
      const std::unique_ptr<RepeatReducer> reducer =
          rule.ok() ? RepeatReducer::For(*rule, array) : nullptr;
      if (reducer == nullptr) continue;
      ++reduced_cases;
      IdList ids;
      for (int run = 0; run < 12; ++run) {
        ids.insert(ids.end(), 1 + random() % (run == 3 ? 3000 : 40), random() % kRepeatedRows);
      }
      const Bytes values = numbers(dtype, ids.size() * 3);
      std::span<const std::byte> ids_left = std::as_bytes(std::span(ids));
      std::span<const std::byte> values_left = values;
      const auto take = [&](std::span<const std::byte>& left) {
        const size_t bytes = std::min<size_t>(random() % 700, left.size());
        return Pieces{std::exchange(left, left.subspan(bytes)).first(bytes)};
      };
      while (!ids_left.empty() || !values_left.empty()) {
        const Pieces more_ids = take(ids_left);
        reducer->Add(more_ids, take(values_left));
      }
      const RepeatReducer::Reduced reduced = Must(reducer->Finish());
      EXPECT_LE(reduced.ids.size(), kRepeatedRows);
      const Bytes table = numbers(dtype, size_t{kRepeatedRows} * 3);
      EXPECT_EQ(AfterPush(*rule, array, table, reduced.ids, reduced.values),
                AfterPush(*rule, array, table, ids, values));
    }
  }
  EXPECT_EQ(reduced_cases, 24);
}

TEST(RepeatReducer, RefusesIdsWithoutTheirRows) {
  const std::unique_ptr<RepeatReducer> reducer = RepeatReducer::For({}, {"", DType::kInt64, {}, 1});
  const IdList ids = {1, 1};
  reducer->Add({std::as_bytes(std::span(ids))}, {std::as_bytes(std::span(ids).first(1))});
  EXPECT_ERROR(reducer->Finish(), kInvalidArgument, "16 bytes of ids");
}

// Held whole, the push would need several times the limit.
TEST(RepeatReducer, LetsAServerWithLittleMemoryTakeManyRepeats) {
  constexpr int kWidth = 256;
  constexpr int kRepeats = 50'000;
  const TestFleet fleet({.partitions = 1, .flags = {"--max-memory=1M"}, .copies = 2});
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable(
      {.name = "t", .shape = {2, kWidth}, .push_handler = {"sgd", {{"lr", 1}}}}));
  const IdList ids(kRepeats, 1);
  const Floats ones(ids.size() * kWidth, 1);
  ASSERT_OK(table.Push(ids, ones));
  EXPECT_THAT(Must(table.Pull<float>(IdList{1})), Each(-kRepeats));
  EXPECT_OK(Verify(fleet.config()));
  ASSERT_OK(table.SetPushHandler({"add"}));
  EXPECT_ERROR(table.Push(ids, ones), kResourceExhausted, "cannot hold the whole entry");
}

}  // namespace
}  // namespace rowfleet
