#include "base/mutex.h"
#include "net/rpc/typed_call.h"
#include "net/wire/rows_codec.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

TEST(Limits, TablesAndClientsPastThemAreRefusedUntilOneGoes) {
  const TestFleet fleet({.flags = {"--max-tables=1", "--max-clients=1"}});
  Client client = fleet.Connect();
  ASSERT_OK(client.CreateTable({.name = "a", .shape = {2}}));
  EXPECT_ERROR(client.CreateTable({.name = "b", .shape = {2}}), kResourceExhausted, "--max-tables");
  EXPECT_OK(client.CreateTable({.name = "a", .shape = {3}}, IfExists::kReplace));
  ASSERT_OK(client.DeleteTable("a"));
  EXPECT_OK(client.CreateTable({.name = "b", .shape = {2}}));

  EXPECT_ERROR(Client::Connect(fleet.config()), kResourceExhausted, "--max-clients");
  ASSERT_OK(client.Close());
  EXPECT_OK(Client::Connect(fleet.config()));
}

// Rowfleet's own client holds itself back. This one sends all that the server lets it.
TEST(Limits, ASenderIsHeldUpWhileTheServerCannotApply) {
  constexpr int kWidth = 1 << 18;
  constexpr int kPushes = 128;  // Of 1 MiB.
  Event go_on;
  const EmbeddedFleet fleet([&](ServerOptions& options) {
    options.handlers.push["count"] = [&](const HandlerCall& call) {
      go_on.WaitUntil(After(kPatience));
      ++ElementsOf<float>(call.rows)[0];
    };
  });
  const Client client = fleet.Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {2, kWidth}, .push_handler = {"count"}}));
  v1::RowsRequest push;
  push.mutable_header()->set_operation(v1::RowsRequest::OPERATION_PUSH);
  push.mutable_header()->set_generation(Must(Describe(fleet.config(), 0)).generation());
  push.mutable_header()->set_table_id(1);
  push.set_ids(std::string(sizeof(int64_t), '\0'));
  push.set_rows(std::string(kWidth * sizeof(float), '\0'));

  Poller poller;
  Channel channel(poller, fleet.config().servers[0], {});
  Call call(channel, kExchangePath);
  int sent = 0;
  int answered = 0;
  const auto send_until_silent_for = [&](Duration silence) {
    do {
      if (call.TakeReply()) ++answered;
      if (!call.writable() || sent == kPushes) continue;
      call.Write(ToFrame(push));
      ++sent;
    } while (answered < kPushes && poller.Poll(After(silence)));
  };
  send_until_silent_for(Duration(500));
  EXPECT_LE(sent, 48);
  go_on.Set();
  send_until_silent_for(kPatience);
  EXPECT_EQ(Must(table.Pull<float>(Iota(1)))[0], kPushes);
}

}  // namespace
}  // namespace rowfleet
