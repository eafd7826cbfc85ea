#include <csignal>
#include <future>

#include "net/rpc/fleet_channels.h"
#include "net/wire/table_codec.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

TEST(TheCatalogue, AttachesWithoutTheOtherPartitionsOrItsTurn) {
  TestFleet fleet;
  const Client client = fleet.Connect();
  const TableSpec spec{.name = "t", .shape = {4}};
  ASSERT_OK(client.CreateTable(spec));
  fleet.server(1).Pause();
  auto change = std::async(std::launch::async,
                           [&] { return client.CreateTable({.name = "other", .shape = {4}}); });
  EXPECT_OK(client.CreateTable(spec));
  fleet.server(1).Signal(SIGCONT);
  EXPECT_OK(change.get());
  EXPECT_ERROR(client.CreateTable({.name = "t", .shape = {5}}), kAlreadyExists, "conflicts");
}

TEST(TheCatalogue, AnswersARequestThatIsSentAgainAfterManyOthersAndChangesNothing) {
  const TestFleet fleet({.partitions = 1});
  const Client client = fleet.Connect();
  FleetChannels channels(fleet.config(), {});
  const auto send = [&](const v1::ChangeRequest& request) {
    return channels.Ask({0}, methods::kChangeCatalogue, {request}, {After(kPatience)})[0];
  };
  v1::ChangeRequest create;
  create.set_request_id(1);
  *create.mutable_create_table()->mutable_spec() = ToProto(TableSpec{.name = "t", .shape = {4}});
  const v1::ChangeReply first = Must(send(create));
  EXPECT_TRUE(Must(send(create)).created());
  for (int table = 0; table < 40; ++table)
    ASSERT_OK(client.CreateTable({.name = Cat(table), .shape = {1}}));
  const v1::ChangeReply again = Must(send(create));
  EXPECT_TRUE(again.created());
  EXPECT_EQ(again.table().id(), first.table().id());
  ASSERT_OK(client.DeleteTable("t"));
  EXPECT_ERROR(send(create), kNotFound, "deleted");
}

}  // namespace
}  // namespace rowfleet
