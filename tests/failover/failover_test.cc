// One claim at a time, with real processes. Each fleet's first primaries are its servers m *
// copies.
#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "base/unique_fd.h"
#include "client/connection/session.h"
#include "net/rpc/typed_call.h"
#include "net/wire/rows_codec.h"
#include "tests/support/proxy.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

using v1::ServerInfo;

Table MakeTally(const Client& client, int64_t rows = 1) {
  return Must(client.CreateTable({.name = "tally", .shape = {rows}, .push_handler = {"add"}}));
}

absl::Status AddOne(const Table& table) {
  return table.Push(Iota(table.rows()), Floats(table.rows(), 1));
}

Floats Tallies(const Table& table) { return Must(table.Pull<float>(Iota(table.rows()))); }

bool AwaitCopies(const FleetConfig& fleet, int primary, int copies) {
  return Eventually([&] {
    const ServerInfo info = Must(Describe(fleet, primary));
    return info.state() == ServerInfo::STATE_SERVING && info.in_sync_size() == copies;
  });
}

constexpr Duration kBrief = std::chrono::seconds(1);

TEST(Failover, APushWhoseAcknowledgementDiedWithThePrimaryCountsOnce) {
  const UniqueFd hidden_port = Must(BindTcp({"127.0.0.1", 0}));
  TestFleet fleet({.partitions = 1, .start = false, .copies = 2});
  fleet.Start(0, {Cat("--bind=127.0.0.1:", PortOf(hidden_port))});
  fleet.Start(1);
  std::optional<Proxy> proxy(std::in_place, fleet.config().servers[0].port, PortOf(hidden_port));
  const Client client = fleet.Connect();
  const Table table = MakeTally(client);
  ASSERT_OK(AddOne(table));
  const auto mapped = MapFirstTable(fleet);

  proxy->LoseReplies();
  auto push = std::async(std::launch::async, AddOne, table);
  EXPECT_TRUE(Eventually([&] { return TallyIn(*mapped) == 2; }));
  fleet.Kill(0);
  proxy.reset();
  EXPECT_OK(push.get());
  EXPECT_THAT(Tallies(table), ElementsAre(2));
}

TEST(Failover, APushThatHadReachedOnlySomePartitionsAndChunksCountsOnce) {
  TestFleet fleet({.copies = 2});
  const Client client = fleet.Connect({.chunk_bytes = 64});
  const Table table = MakeTally(client, 10'000);
  const Client watcher = fleet.Connect();
  const Table watched = Must(watcher.OpenTable("tally"));
  auto push = std::async(std::launch::async, AddOne, table);
  EXPECT_TRUE(Eventually([&] { return Must(watched.Pull<float>(IdList{5000}))[0] == 1; }));
  fleet.Kill(2);
  EXPECT_OK(push.get());
  EXPECT_THAT(Tallies(watched), Each(1));
}

TEST(Failover, APausedPrimaryThatWasReplacedAcknowledgesNothingAndServesNoRow) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect();
  const Table table = MakeTally(client);
  const ServerInfo old = Must(Describe(fleet.config(), 0));
  const auto mapped = MapFirstTable(fleet);
  ASSERT_TRUE(Eventually([&] { return mapped->IsCurrent(); }));
  fleet.server(0).Pause();
  ASSERT_OK(AddOne(table));
  EXPECT_FALSE(mapped->IsCurrent());

  // It wakes, and can learn nothing of its fate from the new primary or from the store.
  fleet.server(1).Pause();
  fleet.coordinator().Pause();
  fleet.server(0).Signal(SIGCONT);
  for (const auto operation : {v1::RowsRequest::OPERATION_PULL, v1::RowsRequest::OPERATION_PUSH}) {
    v1::RowsRequest request;
    request.mutable_header()->set_operation(operation);
    request.mutable_header()->set_generation(old.generation());
    request.mutable_header()->set_table_id(1);
    request.set_ids(std::string(sizeof(int64_t), '\0'));
    if (operation == v1::RowsRequest::OPERATION_PUSH) request.set_rows("junk");
    Poller poller;
    Channel channel(poller, fleet.config().servers[0], {});
    constexpr Method<v1::RowsRequest, v1::RowsReply> kExchange{kExchangePath};
    EXPECT_FALSE(Invoke(channel, kExchange, {request}, {After(kBrief / 2)}).ok());
    EXPECT_FALSE(mapped->IsCurrent());
  }
  fleet.server(1).Signal(SIGCONT);
  fleet.coordinator().Signal(SIGCONT);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  EXPECT_THAT(Tallies(table), ElementsAre(1));
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Failover, NoPullSeesAPushThatOnlyThePrimaryHolds) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect();
  const Table table = MakeTally(client);
  const auto mapped = MapFirstTable(fleet);
  const Client hasty = fleet.Connect({.timeout = 2 * kBrief});
  const Table pushed = Must(hasty.OpenTable("tally"));
  fleet.coordinator().Pause();
  fleet.server(1).Pause();
  EXPECT_ERROR(AddOne(pushed), kDeadlineExceeded, "no progress");
  EXPECT_EQ(TallyIn(*mapped), 0);
  fleet.server(1).Signal(SIGCONT);
  fleet.coordinator().Signal(SIGCONT);
}

TEST(Failover, TwoInARowLeaveTheSurvivorsEqual) {
  TestFleet fleet({.partitions = 1, .copies = 4});
  const Client client = fleet.Connect({.chunk_bytes = 4096});
  const Table table = MakeTally(client, 20'000);
  std::atomic<bool> stop = false;
  auto pushes = std::async(std::launch::async, [&] {
    float count = 0;
    for (; !stop; ++count) EXPECT_OK(AddOne(table));
    return count;
  });
  EXPECT_TRUE(Eventually([&] { return Tallies(table)[0] > 1; }));
  fleet.Kill(0);
  int second = 0;
  EXPECT_TRUE(Eventually([&] {
    second = second % 3 + 1;
    return Must(Describe(fleet.config(), second)).state() == ServerInfo::STATE_SERVING;
  }));
  fleet.Kill(second);
  stop = true;
  const float count = pushes.get();
  EXPECT_THAT(Tallies(table), Each(count));
  for (const int id : {0, second}) fleet.Start(id);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Failover, ARemovedBackupIsNotPromotedAndTheLossIsNamed) {
  TestFleet fleet({.copies = 2});
  const Client client = fleet.Connect({.same_host = false, .outage_timeout = 2 * kBrief});
  const Table table = MakeTally(client, 2);
  fleet.server(1).Pause();  // The backup of partition 1.
  ASSERT_OK(AddOne(table));
  fleet.Kill(2);
  fleet.server(1).Signal(SIGCONT);
  ASSERT_TRUE(Eventually(
      [&] { return Must(Describe(fleet.config(), 1)).state() == ServerInfo::STATE_SYNCING; }));
  EXPECT_ERROR(table.Pull<float>(IdList{1}), kDataLoss, "every copy of partition 1 is gone");
  EXPECT_TRUE(Eventually([&] {
    return Failed(client.CreateTable({.name = "more", .shape = {2}}).status(),
                  StatusCode::kDataLoss, "partition 1");
  }));
  fleet.Start(2);
  // The partition is only unavailable until the client has seen that the new server is empty too.
  int pushes = 1;
  EXPECT_TRUE(Eventually([&] {
    ++pushes;
    return Failed(AddOne(table), StatusCode::kDataLoss, "every copy of partition 1 is gone");
  }));
  EXPECT_THAT(Must(table.Pull<float>(IdList{0})), ElementsAre(pushes));
}

TEST(Failover, ServersThatRestartedQuicklyAreNotPromotedAndAllAnewAreANewGeneration) {
  TestFleet fleet({.copies = 2});
  const Client client = fleet.Connect({.same_host = false});
  const Table table = MakeTally(client, 2);
  for (const int id : {0, 3}) fleet.Kill(id);  // All of partition 0, which the view still names.
  for (const int id : {3, 0}) fleet.Start(id);
  EXPECT_ERROR(table.Pull<float>(IdList{0}), kDataLoss, "every copy of partition 0 is gone");
  EXPECT_ERROR(client.Barrier(), kDataLoss, "partition 0");
  EXPECT_ERROR(Client::Connect(fleet.ip_config()), kDataLoss, "partition 0");
  EXPECT_OK(table.Pull<float>(IdList{1}));

  for (const int id : {1, 2}) fleet.Kill(id);
  for (const int id : {1, 2}) fleet.Start(id);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  ASSERT_TRUE(Eventually([&] { return Client::Connect(fleet.ip_config()).ok(); }));
  EXPECT_TRUE(MakeTally(fleet.Connect(), 2).created());
  EXPECT_ERROR(AddOne(table), kDataLoss, "");
}

TEST(Failover, WithTheStoreDownRowsAreServedAndAFailoverWaitsForIt) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect({.outage_timeout = kPatience});
  fleet.coordinator().Signal(SIGKILL);
  const Table table = MakeTally(client);
  ASSERT_OK(AddOne(table));
  ASSERT_OK(client.Barrier());
  EXPECT_THAT(Tallies(table), ElementsAre(1));
  fleet.Kill(0);
  auto push = std::async(std::launch::async, AddOne, table);
  EXPECT_TRUE(fleet.server(1).AwaitOutput("is waiting for the view store"));
  EXPECT_EQ(Must(Describe(fleet.config(), 1)).state(), ServerInfo::STATE_BACKUP);
  fleet.StartCoordinator();
  EXPECT_OK(push.get());
  EXPECT_THAT(Tallies(table), ElementsAre(2));
}

TEST(Failover, ABackupWithNoRoomForATableIsRemoved) {
  TestFleet fleet({.partitions = 1, .start = false, .copies = 2});
  fleet.Start(0);
  fleet.Start(1, {"--max-memory=1M"});
  const Client client = fleet.Connect();
  const Table table = MakeTally(client, 1 << 20);
  EXPECT_TRUE(AwaitCopies(fleet.config(), 0, 1));
  EXPECT_OK(AddOne(table));
  EXPECT_THAT(fleet.server(1).errors(), HasSubstr("--max-memory"));
  EXPECT_ERROR(Verify(fleet.config()), kDataLoss, "server 1 has no in-sync copy");
}

TEST(Failover, ALastCopyThatHadNoRoomForATableSaysThatItIsLost) {
  TestFleet fleet({.partitions = 1, .start = false, .copies = 2});
  fleet.Start(0);
  fleet.Start(1, {"--max-memory=1M"});
  const Client client = fleet.Connect({.outage_timeout = 2 * kBrief});
  fleet.coordinator().Signal(SIGKILL);  // So the backup stays in the view.
  const Table table = MakeTally(client, 1 << 20);
  ASSERT_OK(table.Push(IdList{0}, Floats{1}));
  fleet.Kill(0);
  fleet.StartCoordinator();
  EXPECT_TRUE(fleet.server(1).AwaitOutput("the last copy of partition 0 could not apply"));
  EXPECT_ERROR(table.Pull<float>(IdList{0}), kDataLoss, "partition 0");
}

TEST(Failover, WritesWaitForMinCopiesAndThenAreRefusedWhileReadsGoOn) {
  TestFleet fleet({.partitions = 1, .flags = {"--min-copies=2"}, .copies = 2});
  const Client patient = fleet.Connect({.outage_timeout = kPatience});
  const Table table = MakeTally(patient);
  fleet.Kill(1);
  auto push = std::async(std::launch::async, AddOne, table);
  EXPECT_TRUE(AwaitCopies(fleet.config(), 0, 1));
  const Client hasty = fleet.Connect({.outage_timeout = kBrief / 2});
  const Table refused = Must(hasty.OpenTable("tally"));
  EXPECT_ERROR(AddOne(refused), kUnavailable, "1 of the 2 copies that a write needs");
  EXPECT_ERROR(hasty.DeleteTable("tally"), kUnavailable, "--min-copies");
  EXPECT_OK(refused.Pull<float>(Iota(1)));
  EXPECT_EQ(push.wait_for(Duration(0)), std::future_status::timeout);
  fleet.Start(1);
  EXPECT_OK(push.get());
  EXPECT_THAT(Tallies(table), ElementsAre(1));
}

TEST(Failover, ABarrierAcrossOneReleasesOnceAndMembersKeepTheirSeats) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client first = fleet.Connect(Member(0, 2));
  ClientOptions brief = Member(1, 2);
  brief.barrier_timeout = 3 * kBrief;
  const Client second = fleet.Connect(brief);
  auto waiting = std::async(std::launch::async, [&] { return first.Barrier(); });
  ASSERT_OK(second.Barrier());
  ASSERT_OK(waiting.get());

  waiting = std::async(std::launch::async, [&] { return first.Barrier(); });
  ASSERT_OK(second.DescribeJob());
  fleet.Kill(0);
  EXPECT_ERROR(Client::Connect(fleet.ip_config(), Member(1, 2)), kAlreadyExists, "trainer 1");
  EXPECT_EQ(waiting.wait_for(Duration(0)), std::future_status::timeout);
  EXPECT_OK(second.Barrier());
  EXPECT_OK(waiting.get());
  EXPECT_ERROR(second.Barrier(), kDeadlineExceeded, "for trainer 0");
}

TEST(Failover, AMemberThatDidNotHearOfAReleaseHearsItFromTheNextController) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect(Member(0, 2));
  const std::unique_ptr<Session> deaf = Must(Session::Join(fleet.config(), {}, Member(1, 2)));
  const auto is_released = [&](int controller) {
    v1::BarrierRequest request;
    request.set_client_id(Raw(deaf->client()));
    request.set_number(1);
    Poller poller;
    Channel channel(poller, fleet.config().servers[controller], {});
    absl::StatusOr<v1::BarrierReply> reply;
    EXPECT_TRUE(Eventually([&] {
      return (reply = Invoke(channel, methods::kBarrier, {request}, {After(kPatience)})).ok();
    }));
    return Must(reply).released();
  };
  ASSERT_FALSE(is_released(0));
  ASSERT_OK(client.Barrier());
  fleet.Kill(0);
  EXPECT_TRUE(is_released(1));
}

TEST(Failover, VerifyNamesTheRangeInWhichACopyDiffers) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  const Client client = fleet.Connect();
  ASSERT_OK(MakeTally(client, 3 << 20).Push(IdList{0, 2'000'000}, Floats{1, 2}));
  ASSERT_OK(Verify(fleet.config()));
  for (const auto& fd :
       std::filesystem::directory_iterator(Cat("/proc/", fleet.server(1).pid(), "/fd"))) {
    std::error_code closed;
    if (!read_symlink(fd, closed).string().starts_with("/memfd:rowfleet")) continue;
    const UniqueFd rows(open(fd.path().c_str(), O_WRONLY | O_CLOEXEC));
    ASSERT_EQ(pwrite(rows.get(), "x", 1, 5 << 20), 1);
  }
  EXPECT_ERROR(Verify(fleet.config()), kDataLoss,
               "server 1 differs from the primary in table \"tally\", in this partition's rows "
               "[1048576, 2097152)");
}

}  // namespace
}  // namespace rowfleet
