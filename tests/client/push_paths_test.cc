// The ways in which a push's rows travel: through a ring, lent, and in 16 bits.
#include <csignal>

#include "net/services/link_probe.h"
#include "net/wire/features.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/half.h"
#include "tests/collective/team.h"
#include "tests/support/embedded_fleet.h"

namespace rowfleet {
namespace {

constexpr size_t kPushedWidth = 256;

Table MakeSums(const Client& client, int64_t rows, const std::string& name = "t") {
  return Must(client.CreateTable(
      {.name = name, .shape = {rows, kPushedWidth}, .push_handler = {"add"}}, IfExists::kAttach));
}

TEST(APushOnOneHost, GoesThroughARingAndGivesTheNetworksBits) {
  for (const int copies : {1, 2}) {
    const TestFleet fleet({.partitions = 1, .copies = copies});
    ASSERT_TRUE(AwaitWhole(fleet.config()));
    Client near = fleet.Connect();
    const Client far = fleet.Connect({.same_host = false});
    const auto make = [](const Client& client, const std::string& name) {
      return Must(client.CreateTable(
          {.name = name, .shape = {5000, kPushedWidth}, .push_handler = {"adam"}}));
    };
    const Table by_ring = make(near, "ring");
    const Table by_network = make(far, "network");
    const int before = MappedShards();
    std::mt19937_64 random(copies);
    for (const size_t count : {100, 7000, 1, 6000, 900}) {
      IdList ids(count);
      for (int64_t& id : ids) id = static_cast<int64_t>(random() % 5000);
      const Floats values = Noise(count * kPushedWidth, count);
      PushOptions options;
      if (count == 6000) options.step = 1;
      if (count == 900) options.wire_dtype = DType::kBFloat16;
      ASSERT_OK(by_ring.Push(ids, values, options));
      ASSERT_OK(by_network.Push(ids, values, options));
    }
    EXPECT_EQ(MappedShards(), before + 1);
    EXPECT_TRUE(Must(Must(far.OpenTable("ring")).Pull<float>(Iota(5000))) ==
                Must(by_network.Pull<float>(Iota(5000))));
    if (copies > 1) {
      EXPECT_OK(Verify(fleet.config()));
    }
    ASSERT_OK(near.Close());
    EXPECT_EQ(MappedShards(), before);
  }
}

class StalledPush : public ::testing::TestWithParam<Path> {};

TEST_P(StalledPush, LeavesTheCallersMemoryAloneOnceItHasTimedOut) {
  constexpr int64_t kCount = 12'000;
  TestFleet fleet({.partitions = 1});
  const Client client = fleet.Connect({.same_host = GetParam() == Path::kSameHost,
                                       .timeout = std::chrono::seconds(2),
                                       .chunk_bytes = 4 << 20});
  const Table table = MakeSums(client, kCount);
  auto values = std::make_unique<Floats>(kCount * kPushedWidth, 1);
  for (int push = 0; push < 3; ++push) ASSERT_OK(table.Push(Iota(kCount), *values));
  fleet.server(0).Pause();
  EXPECT_ERROR(table.Push(Iota(kCount), *values), kDeadlineExceeded, "no progress");
  std::ranges::fill(*values, 1000);
  // The next push must not reach the ring that the server has yet to read.
  const Future next = table.PushAsync(Iota(kCount), *values);
  fleet.server(0).Signal(SIGCONT);
  ASSERT_OK(next.Wait());
  values.reset();
  const auto [least, most] = std::ranges::minmax(Must(table.Pull<float>(Iota(kCount))));
  EXPECT_GE(least, 1003);
  EXPECT_LE(most, 1004);
}

INSTANTIATE_TEST_SUITE_P(Paths, StalledPush, ::testing::Values(Path::kNetwork, Path::kSameHost));

TEST(ALoan, IsTakenBackFromAConnectionThatIsFull) {
  const std::vector<std::byte> lent(8 << 20);
  TestFleet fleet({.partitions = 1});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  std::optional<Call> call(std::in_place, channel, kDrainPath);
  std::weak_ptr<const void> loan;
  const auto write_until_silent_for = [&](Duration silence, int messages) {
    do {
      call->TakeReply();
      if (!call->writable()) continue;
      if (messages-- == 0) break;
      const std::shared_ptr<const void> owner = call->Loan();
      loan = owner;
      call->Write(FrameHeaderAndRows(v1::Greeting(), {lent}, owner));
    } while (poller.Poll(After(silence)));
  };
  write_until_silent_for(kPatience, 4);  // So that flow control allows more than a socket holds.
  fleet.server(0).Pause();
  write_until_silent_for(Duration(200), 100);
  ASSERT_FALSE(loan.expired());
  const Time keepalive = After(std::chrono::seconds(10));
  call.reset();
  EXPECT_TRUE(loan.expired());
  EXPECT_LT(Clock::now(), keepalive);
  fleet.server(0).Signal(SIGCONT);
}

template <typename Half>
void ExpectRounded(const TestFleet& fleet, DType dtype, size_t chunk_bytes) {
  const Client client = fleet.Connect({.chunk_bytes = chunk_bytes});
  const Table table = MakeSums(client, 64, Cat(NameOf(dtype), chunk_bytes));
  const Floats values = Noise(64 * kPushedWidth, 1);
  ASSERT_OK(table.Push(Iota(64), values, {.wire_dtype = dtype, .divisor = 3}));
  ASSERT_OK(table.Push(Iota(64), values, {.step = 1, .wire_dtype = dtype}));
  ASSERT_OK(table.Push(Iota(64), values, {.divisor = 7}));
  Floats expected = values;
  for (float& value : expected)
    value = static_cast<float>(Half(value / 3)) + static_cast<float>(Half(value)) + value / 7;
  EXPECT_TRUE(Must(table.Pull<float>(Iota(64))) == expected) << NameOf(dtype) << chunk_bytes;
}

TEST(ANarrowPush, IsRoundedOnceAndTheSameOnEveryCopy) {
  const TestFleet fleet({.copies = 2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  for (const size_t chunk_bytes : {101, 1 << 20}) {
    ExpectRounded<BFloat16>(fleet, DType::kBFloat16, chunk_bytes);
    ExpectRounded<Float16>(fleet, DType::kFloat16, chunk_bytes);
  }
  EXPECT_OK(Verify(fleet.config()));
}

TEST(ANarrowPush, ThatCannotWorkIsRefusedWhole) {
  const TestFleet fleet;
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {2}}));
  const Table counts = Must(client.CreateTable({"counts", DType::kInt64, {2}}));
  const Floats values = {1, 65520};
  EXPECT_ERROR(table.Push(Iota(2), values, {.wire_dtype = DType::kFloat16}), kInvalidArgument,
               "position 1 has a value beyond the 65504");
  EXPECT_ERROR(table.Push(Iota(2), values, {.wire_dtype = DType::kInt32}), kInvalidArgument,
               "float16 or bfloat16");
  EXPECT_ERROR(table.Push(Iota(2), values, {.divisor = 0}), kInvalidArgument, "divisor is 0");
  EXPECT_ERROR(counts.Push(Iota(2), Iota(2), {.wire_dtype = DType::kFloat16}), kInvalidArgument,
               "float32, not int64");
  EXPECT_ERROR(counts.Push(Iota(2), Iota(2), {.divisor = 2}), kInvalidArgument, "floating-point");
  EXPECT_THAT(Must(table.Pull<float>(Iota(2))), Each(0));
  EXPECT_OK(table.Push(Iota(2), values, {.wire_dtype = DType::kFloat16, .divisor = 2}));
}

TEST(AnOlderServer, RefusesNarrowPushesAndReadOnlyTablesByName) {
  SetOwnFeaturesForTest(Features{kFeatureGates});
  const EmbeddedFleet fleet([](ServerOptions& /*options*/) {});
  SetOwnFeaturesForTest();
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {1}}));
  EXPECT_ERROR(table.Push(Iota(1), Floats{1}, {.wire_dtype = DType::kBFloat16}), kUnimplemented,
               kNarrowPushes);
  EXPECT_ERROR(table.MakeReadOnly(), kUnimplemented, kReadOnlyTables);
  EXPECT_OK(table.Push(Iota(1), Floats{1}));
}

}  // namespace
}  // namespace rowfleet
