#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <random>

#include "base/text_file.h"
#include "net/rpc/fleet_channels.h"
#include "server/checkpoint/manifest.h"
#include "tensor/files/stored_tensor.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/files.h"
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

  // The sums of Adagrad in "t", or none if it has another handler.
  static Floats SumsOf(const Client& client) {
    const absl::StatusOr<Table> state = Must(client.OpenTable("t")).State("sum");
    if (!state.ok()) return {};
    Floats sums(state->rows() * RowElements(state->shape()));
    EXPECT_OK(state->Read(Iota(state->rows()), sums));
    return sums;
  }

  // Gives every hundredth row of a table of floats, from `first` on, this value.
  static void Touch(const Client& client, const std::string& name, int64_t first, float value) {
    const Table table = Must(client.OpenTable(name));
    IdList ids;
    for (int64_t id = first; id < table.rows(); id += 100) ids.push_back(id);
    EXPECT_OK(table.Push(ids, Floats(ids.size() * RowElements(table.shape()), value)));
  }

  static absl::StatusOr<v1::ChangeReply> SaveAutomatically(const TestFleet& fleet) {
    v1::ChangeRequest request;
    request.set_request_id(RandomId());
    request.mutable_save_checkpoint()->set_automatic(true);
    return FleetChannels(fleet.config(), {})
        .Ask({0}, methods::kChangeCatalogue, {request}, {After(kPatience)})[0];
  }

  static nlohmann::json StatusOf(const TestFleet& fleet) {
    return Must(RunForJson({"status", "--ip-config", fleet.ip_config()}));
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

TEST_F(Checkpoints, TwoRunsOnOneFleetRestoreAndPruneOnlyTheirOwn) {
  const TestFleet fleet(Saving(2, {"--keep-checkpoints=1"}, 2));
  const Client client = fleet.Connect();
  for (const char* name : {"a", "b", "c"}) Fill(client, name, 1);
  for (const char* run : {"first", "second", "second"})
    ASSERT_OK(client.SaveCheckpoint({.metadata = {{"rowfleet.run", run}}}));
  EXPECT_THAT(OnTheShelf(), ElementsAre("checkpoint-000001", "checkpoint-000003"));

  for (const char* name : {"a", "b", "c"}) Fill(client, name, 2);
  EXPECT_ERROR(client.RestoreTables("latest", {"a", "d"}), kNotFound, "no table \"d\"");
  EXPECT_ERROR(client.RestoreTables("latest", {}), kInvalidArgument, "no table is named");
  const Table kept = Must(client.OpenTable("a"));
  ASSERT_OK(client.RestoreTables("checkpoint-000001", {"c", "b", "c"}));
  Fill(client, "newer", 3);
  EXPECT_THAT(Must(kept.Pull<float>(Iota(4))), Each(2));
  EXPECT_THAT(RowsOf(client, "b"), Each(1));
  EXPECT_THAT(RowsOf(client, "c"), Each(1));
  EXPECT_OK(Verify(fleet.config()));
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

TEST_F(Checkpoints, ATimerPrunesOnlyItsOwnAndPassesForNoStep) {
  ASSERT_OK(TestFleet(Saving(1)).Connect().SaveCheckpoint());  // Of another run.
  const TestFleet fleet(Saving(1, {"--checkpoint-every=0.02", "--keep-checkpoints=1"}));
  const Client client = fleet.Connect();
  EXPECT_EQ(Must(client.SaveCheckpoint({"best"})).number, 2);  // The timer saves no empty fleet.
  for (const char* step : {"1", "2"})
    ASSERT_OK(client.SaveCheckpoint({.metadata = {{"step", step}}}));
  Fill(client, "t", 1);
  EXPECT_TRUE(Eventually([&] {
    Touch(client, "t", 0, 1);
    return Must(client.ListCheckpoints()).back().number >= 7;
  }));
  ASSERT_OK(client.DeleteTable("t"));
  // A restore waits for the save that is under way. This one brings no table back.
  EXPECT_EQ(Must(client.RestoreCheckpoint("latest:manual")).metadata.at("step"), "2");
  const Checkpoint last = Must(client.ListCheckpoints()).back();
  EXPECT_TRUE(last.automatic);
  EXPECT_THAT(last.metadata, IsEmpty());
  EXPECT_THAT(OnTheShelf(),
              ElementsAre("best", "checkpoint-000001", "checkpoint-000004", last.name));

  std::filesystem::remove(directory_ + "/checkpoint-000004/manifest.json");
  EXPECT_OK(client.RestoreCheckpoint());  // That one is known to be older.
}

TEST_F(Checkpoints, ATimerSavesIncrementsAndSkipsAFleetThatHasNotChanged) {
  const TestFleet fleet(Saving(2, {"--checkpoint-every=0.02", "--checkpoint-incremental"}));
  const Client client = fleet.Connect();
  Fill(client, "t", 1, 10'000);
  for (const char* name : {"checkpoint-000001", "checkpoint-000002"}) {
    if (std::string_view(name).ends_with('2')) {
      EXPECT_OK(Must(client.OpenTable("t")).Push(IdList{7}, Floats{2}));
    }
    EXPECT_TRUE(
        Eventually([&] { return StatusOf(fleet)["checkpoints"]["last_checkpoint"] == name; }));
    EXPECT_EQ(Must(SaveAutomatically(fleet)).checkpoint().name(), name);
  }
  EXPECT_THAT(OnTheShelf(), ElementsAre("checkpoint-000001", "checkpoint-000002"));
  EXPECT_EQ(Must(client.ListCheckpoints()).back().parent, "checkpoint-000001");
}

TEST_F(Checkpoints, AutomaticRequestsShareOneSaveWhichDoesNotHideAStep) {
  const TestFleet fleet(Saving(2));
  const Client client = fleet.Connect();
  EXPECT_FALSE(Must(SaveAutomatically(fleet)).has_checkpoint());
  Fill(client, "t", 1);
  std::vector<std::future<absl::StatusOr<v1::ChangeReply>>> requests(4);
  for (auto& request : requests)
    request = std::async(std::launch::async, [&] { return SaveAutomatically(fleet); });
  for (auto& request : requests) EXPECT_EQ(Must(request.get()).checkpoint().number(), 1);
  EXPECT_TRUE(Must(client.RestoreCheckpoint()).automatic);
  EXPECT_ERROR(client.RestoreCheckpoint("latest:manual"), kNotFound, "that a client saved");

  ASSERT_OK(client.SaveCheckpoint({.metadata = {{"step", "5"}}}));
  Touch(client, "t", 0, 2);
  EXPECT_EQ(Must(SaveAutomatically(fleet)).checkpoint().number(), 3);
  EXPECT_EQ(Must(client.RestoreCheckpoint()).metadata.at("step"), "5");
  EXPECT_THAT(Must(client.RestoreCheckpoint("checkpoint-000003")).metadata, IsEmpty());
  EXPECT_THAT(RowsOf(client, "t"), ElementsAre(2, 1, 1, 1));
}

TEST_F(Checkpoints, AnIncrementIsSmallAndItsChainIsExportedAndRestoredOntoThreePartitions) {
  constexpr int64_t kMany = 20'000;
  Floats rows;
  Floats sums;
  {
    const TestFleet fleet(Saving(2));
    const Client client = fleet.Connect();
    ASSERT_OK(client.CreateTable({.name = "t",
                                  .shape = {kMany, 4},
                                  .policy = "interleaved",
                                  .initializer = Normal{.seed = 1},
                                  .push_handler = {"adagrad"}}));
    const Checkpoint whole = Must(client.SaveCheckpoint({.incremental = true}));
    EXPECT_EQ(whole.parent, "");
    for (const int first : {0, 1, 0}) {
      Touch(client, "t", first, 1);
      EXPECT_LT(Must(client.SaveCheckpoint({.incremental = true})).bytes, whole.bytes * 3 / 100);
    }
    EXPECT_EQ(Must(RunForJson({"checkpoint", "save", "last", "--incremental", "--ip-config",
                               fleet.ip_config()}))["parent"],
              "checkpoint-000004");
    rows = RowsOf(client, "t");
    sums = SumsOf(client);
    const nlohmann::json status = StatusOf(fleet);
    EXPECT_EQ(status["checkpoints"]["last_checkpoint"], "last");
    EXPECT_EQ(status["tables"][0]["bytes"], kMany * 16);
    EXPECT_EQ(status["tables"][0]["total_bytes"], kMany * 32);
  }
  EXPECT_EQ(LoadJson(directory_ + "/checkpoint-000001/manifest.json")["format"], 1);
  EXPECT_EQ(LoadJson(directory_ + "/last/manifest.json")["format"], 2);
  Program exporting({Built("rowfleet"), "export", "--table=t", "--checkpoint",
                     directory_ + "/last/", "--out", folder_.Path("t.npy")});
  ASSERT_EQ(exporting.Wait(), 0) << exporting.errors();
  EXPECT_TRUE(LoadNpy<float>(folder_.Path("t.npy")) == rows);
  const TestFleet fleet(Saving(3, {"--restore=latest"}));
  const Client client = fleet.Connect();
  EXPECT_TRUE(RowsOf(client, "t") == rows);
  EXPECT_TRUE(SumsOf(client) == sums);

  const std::string link = directory_ + "/checkpoint-000002";
  const std::string file = link + "/table-0.part-0.safetensors";
  std::string bytes = Must(ReadFile(file));
  bytes.back() ^= 1;
  ASSERT_OK(WriteFile(file, bytes));
  EXPECT_ERROR(client.RestoreCheckpoint(), kFailedPrecondition, "000002/table-0.part-0");
  std::filesystem::remove_all(link);
  EXPECT_ERROR(client.RestoreCheckpoint(), kFailedPrecondition,
               R"("checkpoint-000002", which is not beside it)");
  std::filesystem::copy(directory_ + "/checkpoint-000001", link);
  EXPECT_ERROR(client.RestoreCheckpoint(), kFailedPrecondition, "a different checkpoint");
}

TEST_F(Checkpoints, AChainStaysRightWhateverHappensBetweenItsSaves) {
  TestFleet fleet(Saving(2, {}, 2));
  const Client client = fleet.Connect();
  Fill(client, "ballast", 0, 200'000);
  Fill(client, "t", 1, 10'000);
  const auto restart_primary = [&](int partition) {
    const int server = PrimaryOf(fleet.config(), partition);
    fleet.Kill(server);
    fleet.Start(server);
    EXPECT_TRUE(AwaitWhole(fleet.config()));
  };
  const auto set_handler = [&](const char* name) {
    EXPECT_OK(Must(client.OpenTable("t")).SetPushHandler({name}));
  };
  const std::vector<std::function<void()>> events = {
      [] {},
      [&] { set_handler("adagrad"); },
      [&] { set_handler("add"), set_handler("adagrad"); },
      [&] { restart_primary(1); },
      [&] { restart_primary(0); },
      [&] { EXPECT_OK(client.RestoreCheckpoint("checkpoint-000002")); },
      [&] { Fill(client, "t", 2, 10'000), set_handler("adagrad"); },
      [] {}};
  const auto bits = [&] { return std::pair(RowsOf(client, "t"), SumsOf(client)); };
  std::map<std::string, std::pair<Floats, Floats>> saved;
  for (int step = 0; step < std::ssize(events); ++step) {
    Touch(client, "t", step, 3);
    events[step]();
    Touch(client, "t", 50 + step, 4);
    const Checkpoint checkpoint = Must(client.SaveCheckpoint({.incremental = true}));
    if (step < 5) {
      EXPECT_EQ(checkpoint.parent.empty(), step == 0) << step;
    }
    saved[checkpoint.name] = bits();
  }
  for (const auto& [name, expected] : saved) {
    ASSERT_OK(client.RestoreCheckpoint(name));
    EXPECT_TRUE(bits() == expected) << name;
  }
}

TEST_F(Checkpoints, PruningKeepsWhatAChainNeedsAndAChainEnds) {
  const TestFleet fleet(Saving(1, {"--keep-checkpoints=1"}));
  const Client client = fleet.Connect();
  Fill(client, "t", 1, 100'000);
  const auto save = [&](const std::string& name = "") {
    return Must(client.SaveCheckpoint({.name = name, .incremental = true}));
  };
  save();
  save("named");
  for (int link = 1; link < kMostIncrements; ++link) EXPECT_NE(save().parent, "");
  EXPECT_EQ(OnTheShelf().size(), 1 + kMostIncrements);
  EXPECT_OK(SavedCheckpoint::Load(directory_ + "/checkpoint-000017"));
  EXPECT_EQ(save().parent, "");
  EXPECT_THAT(OnTheShelf(), ElementsAre("checkpoint-000001", "checkpoint-000018", "named"));

  std::filesystem::remove(directory_ + "/checkpoint-000018/table-0.part-0.safetensors");
  EXPECT_EQ(save().parent, "");
}

// "whole" has "emb", with 40 rows of two zeros and SGD with lr and momentum 0.5, and "labels", by a
// map. "changes" builds on it, after a push of {1, 2} to row 34 of "emb".
TEST_F(Checkpoints, Format2Opens) {
  std::filesystem::copy(InSource("tests/data/checkpoint_2"), directory_,
                        std::filesystem::copy_options::recursive);
  const TestFleet fleet(Saving(2, {"--restore=latest"}));
  const Client client = fleet.Connect();
  EXPECT_EQ(Must(client.RestoredCheckpoint()).value().parent, "whole");
  const Table emb = Must(client.OpenTable("emb"));
  EXPECT_OK(emb.Push(IdList{34}, Floats{0, 0}));
  EXPECT_THAT(Must(emb.Pull<float>(IdList{33, 34})), ElementsAre(0, 0, -0.75, -1.5));
  const Table labels = Must(client.OpenTable("labels"));
  EXPECT_THAT(labels.policy().owners(), ElementsAre(1, 0, 1));
  EXPECT_THAT(Must(labels.Pull<int64_t>(Iota(3))), ElementsAre(10, 11, 12));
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
  EXPECT_THAT(run({"checkpoint", "save", "--automatic"}), HasSubstr("(automatic)"));
  EXPECT_THAT(run({"checkpoint", "restore", "latest:manual"}), HasSubstr("mine"));
  EXPECT_EQ(RowsOf(client, "../range"), saved[0]);
  EXPECT_THAT(run({"export", "--table=none", "--out", folder_.Path("c.npy")}, 1),
              HasSubstr("no table"));
}

}  // namespace
}  // namespace rowfleet
