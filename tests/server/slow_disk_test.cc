// A slow or stalled checkpoint directory holds up only the save.
#include <sys/stat.h>

#include <future>

#include "base/mutex.h"
#include "tests/support/disk_hook.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/files.h"
#include "tests/support/scrape.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

TEST(ASlowDisk, HoldsUpNeitherPushesNorChangesNorAFailover) {
  const TempDir folder;
  EmbeddedFleet fleet(
      [&](ServerOptions& options) {
        options.checkpoint_dir = folder.Path("");
        options.checkpoint_timeout = 10 * kPatience;
      },
      2);
  const Client client = fleet.Connect();
  const Table counts =
      Must(client.CreateTable({.name = "counts", .shape = {2}, .push_handler = {"add"}}));
  ASSERT_OK(client.CreateTable({.name = "doomed", .shape = {2}}));
  const auto stalled = std::make_shared<Event>();
  const auto mended = std::make_shared<Event>();
  const DiskHook hook(folder.Path(""), "table-0.part-1.safetensors", [stalled, mended] {
    stalled->Set();
    mended->WaitUntil(After(10 * kPatience));
  });
  auto save = std::async(std::launch::async, [&] { return fleet.Connect().SaveCheckpoint(); });
  EXPECT_TRUE(stalled->WaitUntil(After(kPatience)));

  EXPECT_OK(counts.Push(Iota(2), Floats{1, 1}));
  EXPECT_OK(client.CreateTable({.name = "new", .shape = {2}}));
  EXPECT_OK(client.DeleteTable("doomed"));
  fleet.Stop(2);
  EXPECT_OK(counts.Push(Iota(2), Floats{1, 1}));
  mended->Set();
  // The client has asked again, after the failover.
  EXPECT_THAT(Must(save.get()).tables, ElementsAre("counts", "new"));
}

TEST(ASlowDisk, FailsTheSaveWhenPushesFillTheBufferAndTheNextHasAllTheirRows) {
  constexpr int64_t kRows = 1 << 13;
  constexpr int64_t kWidth = 256;
  const TempDir folder;
  const EmbeddedFleet fleet([&](ServerOptions& options) {
    options.checkpoint_dir = folder.Path("");
    options.checkpoint_buffer = 256 << 10;
  });
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {kRows, kWidth}}));
  const Checkpoint first = Must(client.SaveCheckpoint());
  EXPECT_OK(table.Push(IdList{kRows / 2}, Floats(kWidth, 1)));
  {
    const DiskHook hook(folder.Path(""), "table-0.part-1.safetensors", [table] {
      table.Push(Iota(512, kRows - 512), Floats(512 * kWidth, 2)).IgnoreError();
    });
    EXPECT_ERROR(client.SaveCheckpoint(), kResourceExhausted, "--checkpoint-buffer");
  }
  // A push may be waiting for its reply yet, but it gives the rows the same values.
  EXPECT_OK(table.Push(Iota(512, kRows - 512), Floats(512 * kWidth, 2)));
  const Floats rows = Must(table.Pull<float>(Iota(kRows)));
  EXPECT_EQ(Must(client.SaveCheckpoint({.incremental = true})).parent, first.name);
  ASSERT_OK(client.RestoreCheckpoint());
  EXPECT_TRUE(Must(Must(client.OpenTable("t")).Pull<float>(Iota(kRows))) == rows);
}

TEST(AStalledDisk, FailsSavesInPlainSightAndTheServerStillStops) {
  const TempDir folder;
  // Whatever lists the checkpoints waits in open() for a writer that never comes.
  std::filesystem::create_directory(folder.Path("stall"));
  ASSERT_EQ(mkfifo(folder.Path("stall/manifest.json").c_str(), 0600), 0);
  const LoopbackFleet metrics = Must(LoopbackFleet::Reserve(1, 1));
  const Address& address = metrics.config.servers[0];
  const TestFleet fleet({.partitions = 1,
                         .flags = {"--checkpoint-dir", folder.Path(""), "--checkpoint-timeout=0.05",
                                   Cat("--metrics-port=", address.port)}});
  const Client client = fleet.Connect();
  EXPECT_ERROR(client.SaveCheckpoint(), kFailedPrecondition, "no progress for 0.05 s");
  EXPECT_ERROR(client.ListCheckpoints(), kFailedPrecondition, "is stalled");
  EXPECT_ERROR(client.RestoreCheckpoint(), kFailedPrecondition, "is stalled");
  for (int save = 0; save < 5; ++save)
    EXPECT_ERROR(client.SaveCheckpoint(), kFailedPrecondition, "is stalled");
  EXPECT_ERROR(client.SaveCheckpoint(), kFailedPrecondition, "8 earlier calls");
  EXPECT_OK(Must(client.CreateTable({.name = "t", .shape = {1}})).Push(Iota(1), Floats{1}));

  const auto saves = Must(RunForJson({"status", "--ip-config", fleet.ip_config()}))["checkpoints"];
  EXPECT_EQ(saves["failures_in_a_row"], 7);
  EXPECT_TRUE(saves["last_checkpoint"].is_null());
  EXPECT_THAT(saves["error"].get<std::string>(), HasSubstr("is stalled"));
  EXPECT_EQ(Must(Scrape("http://" + address.ToString()))
                .at(R"(rowfleet_checkpoint_failures_total{server="0",partition="0"})"),
            7);
}

}  // namespace
}  // namespace rowfleet
