#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <random>

#include "base/text_file.h"
#include "tensor/files/stored_tensor.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class Checkpoints : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 101;
  static constexpr int64_t kWidth = 3;

  Checkpoints() { std::filesystem::create_directory(directory_); }

  TestFleet::Options Saving(int partitions, std::vector<std::string> flags = {},
                            int copies = 1) const {
    flags.push_back("--checkpoint-dir=" + directory_);
    return {.partitions = partitions, .flags = std::move(flags), .copies = copies};
  }

  std::set<std::string> OnTheShelf() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(directory_))
      names.insert(entry.path().filename());
    return names;
  }

  // Synchronous steps on two tables, which it makes or attaches to. Gives all their bits.
  static std::vector<Floats> Train(const Client& client, int begin, int end) {
    std::vector<Floats> bits;
    for (const char* policy : {"range", "interleaved"}) {
      const Table table = Must(client.CreateTable({.name = Cat("../", policy),
                                                   .shape = {kRows, kWidth},
                                                   .policy = policy,
                                                   .initializer = Normal{.seed = 1},
                                                   .push_handler = {"adam", {{"lr", 0.1}}}}));
      for (int step = begin; step < end; ++step) {
        std::mt19937 random(step);
        IdList ids(40);
        for (int64_t& id : ids) id = random() % kRows;
        EXPECT_OK(table.Push(ids, Must(table.Pull<float>(ids)), {.step = step}));
      }
      bits.push_back(Must(table.Pull<float>(Iota(kRows))));
    }
    return bits;
  }

  static Floats RowsOf(const Client& client, const std::string& name) {
    const Table table = Must(client.OpenTable(name));
    return Must(table.Pull<float>(Iota(table.rows())));
  }

  static void Fill(const Client& client, const std::string& name, float value, int64_t rows = 4) {
    EXPECT_OK(client.CreateTable({.name = name, .shape = {rows}, .initializer = Constant{value}},
                                 IfExists::kReplace));
  }

  TempDir folder_;
  const std::string directory_ = folder_.Path("my checkpoints");
};

TEST_F(Checkpoints, TrainingThatIsKilledAndRestoredOntoThreePartitionsEndsWithTheSameBits) {
  std::vector<Floats> undisturbed;
  {
    TestFleet fleet(Saving(2, {"--restore=latest"}));
    const Client client = fleet.Connect({.outage_timeout = Duration(100)});
    EXPECT_FALSE(Must(client.RestoredCheckpoint()));
    Train(client, 0, 6);
    ASSERT_OK(client.SaveCheckpoint({.metadata = {{"step", "6"}}}));
    undisturbed = Train(client, 6, 12);
    for (const int server : {0, 1}) fleet.Kill(server);
  }
  const TestFleet fleet(Saving(3, {"--restore=latest"}));
  const Client client = fleet.Connect();
  const Checkpoint restored = Must(client.RestoredCheckpoint()).value();
  EXPECT_EQ(restored.name, "checkpoint-000001");
  EXPECT_EQ(restored.partitions, 2);
  EXPECT_EQ(Train(client, std::stoi(restored.metadata.at("step")), 12), undisturbed);
}

TEST_F(Checkpoints, ALiveRestoreReachesTheBackupsAndSurvivesAFailover) {
  TestFleet fleet(Saving(2, {}, 2));
  const Client client = fleet.Connect();
  Train(client, 0, 3);
  ASSERT_OK(client.SaveCheckpoint({"early"}));
  const std::vector<Floats> undisturbed = Train(client, 3, 6);
  const Table old = Must(client.OpenTable("../range"));
  Fill(client, "newer", 7);

  EXPECT_THAT(Must(client.RestoreCheckpoint("early")).tables,
              ElementsAre("../range", "../interleaved"));
  EXPECT_ERROR(old.Pull<float>(Iota(1)), kNotFound, "replaced");
  EXPECT_THAT(RowsOf(client, "newer"), Each(7));
  EXPECT_OK(Verify(fleet.config()));
  fleet.Kill(0);
  EXPECT_EQ(Must(client.SaveCheckpoint()).number, 2);
  EXPECT_EQ(Must(client.RestoredCheckpoint()).value().name, "early");
  EXPECT_EQ(Train(client, 3, 6), undisturbed);
}

TEST_F(Checkpoints, EachShardIsOnePointWhilePushesGoOn) {
  const TestFleet fleet(Saving(1, {}, 2));
  const Client client = fleet.Connect();
  // The first is saved, then a large one, and then the last.
  const Table first =
      Must(client.CreateTable({.name = "first", .shape = {1}, .push_handler = {"add"}}));
  Fill(client, "large", 1, kSanitized ? 1 << 18 : 2 << 20);
  const Table last =
      Must(client.CreateTable({.name = "last", .shape = {1}, .push_handler = {"add"}}));
  std::atomic<bool> saving = true;
  auto pushes = std::async(std::launch::async, [&] {
    int count = 0;
    for (; saving; ++count) {
      for (const Table& table : {first, last}) EXPECT_OK(table.Push(Iota(1), Floats{1}));
    }
    return count;
  });
  for (int save = 0; save < 3; ++save) EXPECT_OK(client.SaveCheckpoint());
  saving = false;
  const int count = pushes.get();
  EXPECT_THAT(RowsOf(client, "last"), Each(count));
  for (const Checkpoint& checkpoint : Must(client.ListCheckpoints())) {
    ASSERT_OK(client.RestoreCheckpoint(checkpoint.name));
    EXPECT_THAT(RowsOf(client, "first")[0] - RowsOf(client, "last")[0], ::testing::AnyOf(0, 1));
  }
}

TEST_F(Checkpoints, ADamagedOrMissingPieceIsNamedAndNothingChanges) {
  const TestFleet fleet(Saving(2));
  const Client client = fleet.Connect();
  ASSERT_OK(client.RegisterBook(Must(PartitionBook::FromMaps(2, IdList{1, 0, 1}, IdList{0}))));
  for (const char* name : {"a", "b"}) Fill(client, name, 1);
  ASSERT_OK(client.SaveCheckpoint({"good"}));
  for (const char* name : {"a", "b"}) Fill(client, name, 2);
  const std::vector<std::filesystem::path> files(
      std::filesystem::directory_iterator(directory_ + "/good"), {});
  EXPECT_EQ(files.size(), 8);
  for (const std::filesystem::path& file : files) {
    const std::string whole = Must(ReadFile(file));
    std::string flipped = whole;
    flipped[whole.size() - 2] ^= 1;
    for (const std::string& bytes : {flipped, whole.substr(0, whole.size() / 2), std::string()}) {
      ASSERT_OK(WriteFile(file, bytes));
      if (bytes.empty()) std::filesystem::remove(file);
      EXPECT_ERROR(client.RestoreCheckpoint(), kFailedPrecondition, file.filename());
    }
    ASSERT_OK(WriteFile(file, whole));
  }
  for (const char* name : {"a", "b"}) EXPECT_THAT(RowsOf(client, name), Each(2));
  ASSERT_OK(client.RestoreCheckpoint());
  for (const char* name : {"a", "b"}) EXPECT_THAT(RowsOf(client, name), Each(1));

  std::filesystem::remove(directory_ + "/good/table-1.part-1.safetensors");
  Program up({Built("rowfleet"), "up", "--ip-config", folder_.Path("ip"), "--partitions=2",
              "--checkpoint-dir", directory_, "--restore=latest", "--copies=2"},
             {"XDG_STATE_HOME=" + folder_.Path("")});
  EXPECT_EQ(up.Wait(), 1);
  EXPECT_THAT(up.errors(), HasSubstr("table-1.part-1.safetensors"));
}

TEST_F(Checkpoints, AFullDiskOrAKillMidSaveLeavesThePreviousOneGood) {
  {
    TestFleet fleet(Saving(2, {"--keep-checkpoints=1"}));
    const Client client = fleet.Connect({.outage_timeout = Duration(100)});
    Fill(client, "t", 1, 100'000);
    ASSERT_OK(client.SaveCheckpoint());
    Fill(client, "t", 2, 100'000);
    const rlimit small{100'000, 100'000};
    ASSERT_EQ(prlimit(fleet.server(1).pid(), RLIMIT_FSIZE, &small, nullptr), 0);
    EXPECT_ERROR(client.SaveCheckpoint(), kFailedPrecondition, "part-1.safetensors");
    EXPECT_THAT(OnTheShelf(), ElementsAre("checkpoint-000001"));
    EXPECT_OK(Must(client.OpenTable("t")).Push(IdList{99'999}, Floats{3}));
    // What a kill leaves is a draft, at any stage.
    std::filesystem::copy(directory_ + "/checkpoint-000001", directory_ + "/.draft-1");
    std::filesystem::remove(directory_ + "/.draft-1/manifest.xxh3");
    for (const int server : {0, 1}) fleet.Kill(server);
  }
  const TestFleet fleet(Saving(1, {"--restore=latest", "--keep-checkpoints=1"}));
  const Client client = fleet.Connect();
  EXPECT_TRUE(RowsOf(client, "t") == Floats(100'000, 1));
  ASSERT_OK(client.SaveCheckpoint());
  EXPECT_THAT(OnTheShelf(), ElementsAre("checkpoint-000002"));
}

TEST_F(Checkpoints, ATimerPrunesOnlyItsOwnAndKeepsTheMetadata) {
  ASSERT_OK(TestFleet(Saving(1)).Connect().SaveCheckpoint());  // Of another run.
  const TestFleet fleet(Saving(1, {"--checkpoint-every=0.02", "--keep-checkpoints=1"}));
  const Client client = fleet.Connect();
  EXPECT_EQ(Must(client.SaveCheckpoint({"best"})).number, 2);  // The timer saves no empty fleet.
  for (const char* step : {"1", "2"})
    ASSERT_OK(client.SaveCheckpoint({.metadata = {{"step", step}}}));
  Fill(client, "t", 1);
  EXPECT_TRUE(Eventually([&] { return Must(client.ListCheckpoints()).back().number >= 7; }));
  ASSERT_OK(client.DeleteTable("t"));
  const Checkpoint last = Must(client.ListCheckpoints()).back();
  EXPECT_TRUE(last.automatic);
  EXPECT_EQ(last.metadata.at("step"), "2");
  EXPECT_THAT(OnTheShelf(),
              ElementsAre("best", "checkpoint-000001", "checkpoint-000004", last.name));

  std::filesystem::remove(directory_ + "/checkpoint-000004/manifest.json");
  EXPECT_OK(client.RestoreCheckpoint());  // That one is known to be older.
}

TEST_F(Checkpoints, BadNamesAndDirectoriesAreRefused) {
  TestFleet fleet({.start = false});
  fleet.Start(0, {"--checkpoint-dir", directory_});
  fleet.Start(1, {"--checkpoint-dir", folder_.Path("")});
  const Client client = fleet.Connect();
  for (const char* name : {"..", "../out", "/tmp/out", "a/b", ".draft-1", "a b"}) {
    EXPECT_ERROR(client.SaveCheckpoint({name}), kInvalidArgument, "letters, digits");
    EXPECT_ERROR(client.RestoreCheckpoint(name), kInvalidArgument, "letters, digits");
  }
  for (const char* name : {"latest", "checkpoint-000009"}) {
    EXPECT_ERROR(client.SaveCheckpoint({name}), kInvalidArgument, "reserved");
  }
  EXPECT_ERROR(client.SaveCheckpoint({.metadata = {{"k", "\xff"}}}), kInvalidArgument, "UTF-8");
  EXPECT_ERROR(client.SaveCheckpoint({.metadata = {{"k", std::string(70'000, 'x')}}}),
               kInvalidArgument, "64");
  EXPECT_ERROR(client.RestoreCheckpoint(), kNotFound, "no checkpoint");
  EXPECT_ERROR(client.SaveCheckpoint(), kFailedPrecondition, "all servers share");
  EXPECT_THAT(OnTheShelf(), IsEmpty());
  EXPECT_ERROR(Server::Start({.fleet = fleet.config(), .checkpoint_dir = folder_.Path("typo")}),
               kInvalidArgument, "not a directory");
  EXPECT_ERROR(Server::Start({.fleet = fleet.config(), .restore = "latest"}), kInvalidArgument,
               "need a --checkpoint-dir");
}

// It has "emb", after one push of {1, 2} to row 4 by SGD with lr and momentum 0.5; "labels", by a
// map and with a pull handler that doubles; and "mixed", which is interleaved.
TEST_F(Checkpoints, Format1OpensWholeAndComesBeforePreloadedTables) {
  std::filesystem::copy(ROWFLEET_SOURCE_DIR "/tests/data/checkpoint_1", directory_ + "/old");
  const EmbeddedFleet fleet([&](ServerOptions& options) {
    options.checkpoint_dir = directory_;
    options.restore = "old";
    options.tables = {{{.name = "emb", .shape = {5, 2}}}, {{.name = "fresh", .shape = {2}}}};
  });
  const Client client = fleet.Connect();
  EXPECT_EQ(Must(client.RestoredCheckpoint()).value().metadata.at("step"), "1");
  EXPECT_THAT(RowsOf(client, "fresh"), Each(0));
  const Table emb = Must(client.OpenTable("emb"));
  EXPECT_THAT(Must(emb.Describe()).spec.weights, ElementsAre(1, 4));
  EXPECT_OK(emb.Push(IdList{4}, Floats{0, 0}));
  EXPECT_THAT(RowsOf(client, "emb"), ElementsAre(0, 0, 0, 0, 0, 0, 0, 0, -0.75, -1.5));
  const Table labels = Must(client.OpenTable("labels"));
  EXPECT_THAT(labels.policy().owners(), ElementsAre(1, 0, 1));
  EXPECT_THAT(Must(labels.Pull<int64_t>(Iota(3))), ElementsAre(20, 22, 24));
  EXPECT_THAT(RowsOf(client, "mixed"), ElementsAre(0, 1, 2));

  const TestFleet other(Saving(1));
  EXPECT_ERROR(other.Connect().RestoreCheckpoint(), kFailedPrecondition,
               "only range and interleaved");
}

TEST_F(Checkpoints, TheCommandsSaveListRestoreAndExport) {
  const TestFleet fleet(Saving(2));
  const Client client = fleet.Connect();
  const std::vector<Floats> saved = Train(client, 0, 2);
  const auto run = [&](std::vector<std::string> command, int code = 0) {
    command.insert(command.begin(), Built("rowfleet"));
    if (std::ranges::count(command, "--checkpoint") == 0)
      command.push_back("--ip-config=" + fleet.ip_config());
    Program program(command);
    EXPECT_EQ(program.Wait(), code) << program.errors();
    return program.output() + program.errors();
  };
  const auto exported = [&](const std::string& name, std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"export", "--table=../interleaved", "--out", folder_.Path(name)});
    run(flags);
    const StoredTensor tensor = Must(FindTensors(folder_.Path(name))).at(0);
    EXPECT_THAT(tensor.shape, ElementsAre(kRows, kWidth));
    Floats rows(kRows * kWidth);
    EXPECT_OK(tensor.ReadRows(Iota(kRows), reinterpret_cast<std::byte*>(rows.data())));
    return rows;
  };
  run({"checkpoint", "save", "mine", "--metadata", "loss=a=0.5"});
  EXPECT_THAT(run({"checkpoint", "save", "mine"}, 1), HasSubstr("already"));
  EXPECT_THAT(run({"checkpoint", "list", "--json"}), HasSubstr(R"("loss": "a=0.5")"));
  const std::string state = "--state=" + Must(client.ListTables())[0].state[0];
  EXPECT_EQ(exported("a.npy", {state}),
            exported("b.safetensors", {state, "--checkpoint", directory_ + "/mine"}));
  EXPECT_EQ(exported("a.safetensors", {}), saved[1]);
  Train(client, 2, 3);
  EXPECT_EQ(exported("a.npy", {"--checkpoint", directory_ + "/mine"}), saved[1]);
  EXPECT_THAT(run({"checkpoint", "restore", "latest"}), HasSubstr("mine"));
  EXPECT_EQ(RowsOf(client, "../range"), saved[0]);
  EXPECT_THAT(run({"export", "--table=none", "--out", folder_.Path("c.npy")}, 1),
              HasSubstr("no table"));
}

}  // namespace
}  // namespace rowfleet
