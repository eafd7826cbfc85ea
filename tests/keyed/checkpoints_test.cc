#include <algorithm>
#include <array>
#include <filesystem>

#include "base/mutex.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/manifest.h"
#include "tensor/files/safetensors.h"
#include "tests/support/disk_hook.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/files.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class KeyedCheckpoints : public ::testing::Test {
 protected:
  struct Contents {
    bool operator==(const Contents&) const = default;

    IdList keys;                      // Ascending.
    std::vector<std::string> arrays;  // The bytes of the keys' rows, and of each array of state.
  };

  KeyedCheckpoints() { std::filesystem::create_directory(directory_); }

  TestFleet::Options Saving(int partitions, int copies = 1) const {
    return {.partitions = partitions,
            .flags = {"--checkpoint-dir=" + directory_, "--restore=latest:manual"},
            .copies = copies};
  }

  static IdList KeysOf(const Table& table) {
    IdList keys;
    EXPECT_OK(table.Scan([&](Ids piece, const TensorView& /*rows*/) {
      keys.insert(keys.end(), piece.begin(), piece.end());
      return absl::OkStatus();
    }));
    std::ranges::sort(keys);
    return keys;
  }

  static Contents ContentsOf(const Table& table) {
    Contents contents{KeysOf(table), {}};
    std::vector<Table> arrays = {table};
    const TableInfo info = Must(table.Describe());
    for (const std::string& state : info.state) arrays.push_back(Must(table.State(state)));
    for (const Table& array : arrays) {
      Shape shape = array.shape();
      shape[0] = std::ssize(contents.keys);
      std::string& bytes = contents.arrays.emplace_back(Must(ByteSize(array.dtype(), shape)), '\0');
      EXPECT_OK(array.Read(contents.keys, {bytes.data(), array.dtype(), shape}));
    }
    return contents;
  }

  // Each key's gradient is the key itself.
  static void PushKeys(const Table& table, const IdList& keys) {
    Floats rows;
    for (const int64_t key : keys) rows.insert(rows.end(), table.row_elements(), key);
    EXPECT_OK(table.Push(keys, rows));
  }

  // A fleet with no tables stops without a last checkpoint, which takes time.
  static void DeleteAll(const Client& client) {
    for (const TableInfo& table : Must(client.ListTables()))
      EXPECT_OK(client.DeleteTable(table.spec.name));
  }

  // Writes a checkpoint of one partition by hand. Its table "t" and its tensors are int64.
  void WriteByHand(const std::string& name, const std::string& parent,
                   const std::vector<std::pair<std::string, IdList>>& contents) const {
    const std::string folder = Cat(directory_, "/", name);
    std::filesystem::create_directory(folder);
    std::vector<StoredTensor> tensors;
    std::string data;
    for (const auto& [tensor, values] : contents) {
      const int64_t count = std::ssize(values);
      tensors.push_back(
          {tensor, DType::kInt64, tensor == "keys" ? Shape{count / 2, 2} : Shape{count}});
      data += RawBytes(values);
    }
    ChecksummedFile file = Must(ChecksummedFile::Create(folder, "part"));
    ASSERT_OK(file.Append(SafetensorsHeader(tensors) + data));
    v1::Manifest manifest;
    manifest.set_partitions(1);
    v1::Manifest::SavedTable& table = *manifest.add_tables();
    *table.mutable_spec() = ToProto(
        TableSpec{.name = "t", .dtype = DType::kInt64, .shape = {0}, .keyed = KeyedOptions()});
    *table.mutable_outline() = ToOutline(Must(Policy::Hashed(1)));
    *table.add_parts() = Must(file.Finish(absl::OkStatus));
    const absl::StatusOr<SavedCheckpoint> base = SavedCheckpoint::Load(directory_ + "/" + parent);
    ASSERT_OK(WriteManifest(folder, manifest, {}, base.ok() ? &*base : nullptr, absl::OkStatus));
  }

  TempDir folder_;
  const std::string directory_ = folder_.Path("checkpoints");
};

TEST_F(KeyedCheckpoints, AChainWithGrowthErasuresAndReusedSlotsRestoresOntoAnyPartitions) {
  // A partition is read in several pieces, and its first increment's index in several blocks.
  constexpr int64_t kUnit = kSanitized ? 20 : 1000;
  const IdList next_step = Iota(2 * kUnit, 40 * kUnit);
  Contents saved;
  Contents trained;
  {
    TestFleet fleet(Saving(2));
    const Client client = fleet.Connect({.outage_timeout = Duration(100)});
    const Table table = Must(client.CreateTable({.name = "t",
                                                 .shape = {0, 64},
                                                 .initializer = Normal{.seed = 1},
                                                 .push_handler = {"adam", {{"lr", 0.1}}},
                                                 .keyed = KeyedOptions()}));
    ASSERT_OK(client.CreateTable({.name = "empty", .shape = {0}, .keyed = KeyedOptions()}));
    PushKeys(table, Iota(42 * kUnit, -kUnit));
    ASSERT_OK(client.SaveCheckpoint({"whole"}));
    ASSERT_OK(table.Erase(Iota(2 * kUnit)));
    PushKeys(table, Iota(18 * kUnit, 41 * kUnit));
    EXPECT_EQ(Must(client.SaveCheckpoint({.name = "grown", .incremental = true})).parent, "whole");
    PushKeys(table, Iota(2 * kUnit, kUnit));
    ASSERT_OK(table.Erase(Iota(kUnit, 50 * kUnit)));
    EXPECT_EQ(Must(client.SaveCheckpoint({.name = "last", .incremental = true})).parent, "grown");
    saved = ContentsOf(table);
    PushKeys(table, next_step);
    trained = ContentsOf(table);
    for (const int server : {0, 1}) fleet.Kill(server);
  }
  EXPECT_EQ(saved.keys.size(), 58 * kUnit);
  EXPECT_EQ(LoadJson(directory_ + "/whole/manifest.json")["format"], 3);
  for (const int partitions : {1, 2, 3}) {
    SCOPED_TRACE(partitions);
    const TestFleet fleet(Saving(partitions));
    const Client client = fleet.Connect();
    EXPECT_EQ(Must(Must(client.OpenTable("empty")).Size()), 0);
    const Table table = Must(client.OpenTable("t"));
    EXPECT_TRUE(ContentsOf(table) == saved);
    PushKeys(table, next_step);
    EXPECT_TRUE(ContentsOf(table) == trained);
    DeleteAll(client);
  }
}

TEST_F(KeyedCheckpoints, ASaveHasTheKeysRowsAndStateOfOneMomentWhilePushesEvict) {
  constexpr int64_t kCapacity = 4000;
  const EmbeddedFleet fleet([&](ServerOptions& options) { options.checkpoint_dir = directory_; });
  const Client client = fleet.Connect();
  const Table live =
      Must(client.CreateTable({.name = "t",
                               .shape = {0},
                               .push_handler = {"sgd", {{"lr", 1}, {"momentum", 0.5}}},
                               .keyed = KeyedOptions{.capacity = kCapacity}}));
  int64_t next = 2 * kCapacity;
  PushKeys(live, Iota(next));
  {
    Mutex mutex;
    const DiskHook hook(directory_, "table-0.part-0.safetensors", [&] {
      MutexLock lock(mutex);
      PushKeys(live, Iota(20, std::exchange(next, next + 20)));
    });
    ASSERT_OK(client.SaveCheckpoint({"whole"}));
    EXPECT_EQ(Must(client.SaveCheckpoint({.name = "changes", .incremental = true})).parent,
              "whole");
    MutexLock lock(mutex);  // Shows ThreadSanitizer that the hook has finished with `next`.
  }
  const IdList at_the_end = KeysOf(live);
  for (const char* name : {"whole", "changes"}) {
    ASSERT_OK(client.RestoreCheckpoint(name));
    const Table table = Must(client.OpenTable("t"));
    const Contents contents = ContentsOf(table);
    ASSERT_EQ(contents.keys.size(), kCapacity);
    EXPECT_NE(contents.keys, at_the_end);
    Floats gradients(contents.keys.begin(), contents.keys.end());
    EXPECT_TRUE(contents.arrays.at(1) == RawBytes(gradients));
    for (float& value : gradients) value = -value;
    EXPECT_TRUE(contents.arrays[0] == RawBytes(gradients));
    // Keys came in order, so at any moment a partition has an unbroken run of its own.
    std::array<int, 2> runs = {};
    std::array<bool, 2> in_run = {};
    for (int64_t key = 0; key < next; ++key) {
      const int partition = table.policy().Locate(key).partition;
      const bool has = std::ranges::binary_search(contents.keys, key);
      if (!std::exchange(in_run[partition], has) && has) ++runs[partition];
    }
    EXPECT_THAT(runs, Each(1));
  }
  DeleteAll(client);
}

TEST_F(KeyedCheckpoints, RecencyFrequencyAndAdmissionCountsSurvive) {
  {
    const TestFleet fleet(Saving(1, 2));
    const Client client = fleet.Connect();
    for (const auto& [name, evict] : {std::pair("lru", Eviction::kLru), {"lfu", Eviction::kLfu}}) {
      const Table table = Must(client.CreateTable(
          {.name = name, .shape = {0}, .keyed = KeyedOptions{.capacity = 3, .evict = evict}}));
      for (const int64_t key : {1, 9, 9, 9, 5, 1}) PushKeys(table, {key});
    }
    const Table waiting = Must(client.CreateTable(
        {.name = "wait", .shape = {0}, .keyed = KeyedOptions{.admit_after = 3}}));
    PushKeys(waiting, Iota(100));
    ASSERT_OK(client.SaveCheckpoint());
    PushKeys(waiting, Iota(50));
    ASSERT_OK(client.SaveCheckpoint({.incremental = true}));
    ASSERT_TRUE(AwaitWhole(fleet.config()));
    ASSERT_OK(client.RestoreCheckpoint());
    const auto keys_after_one_more = [&](const char* name) {
      const Table table = Must(client.OpenTable(name));
      PushKeys(table, {0});
      return KeysOf(table);
    };
    EXPECT_THAT(keys_after_one_more("lru"), ElementsAre(0, 1, 5));
    EXPECT_THAT(keys_after_one_more("lfu"), ElementsAre(0, 1, 9));
    EXPECT_OK(Verify(fleet.config()));
    DeleteAll(client);
  }
  const TestFleet fleet(Saving(2));
  const Client client = fleet.Connect();
  const Table waiting = Must(client.OpenTable("wait"));
  PushKeys(waiting, Iota(150));
  EXPECT_EQ(KeysOf(waiting), Iota(50));
  PushKeys(waiting, Iota(150));
  EXPECT_EQ(KeysOf(waiting), Iota(100));
  DeleteAll(client);

  const TestFleet wide({.partitions = 4, .flags = {"--checkpoint-dir=" + directory_}});
  EXPECT_ERROR(wide.Connect().RestoreCheckpoint(), kFailedPrecondition, "its capacity is 3");
}

// The sample has "ads", with a ttl of half a second, after one push of {1, 2} to each of the keys
// -1, 7 and 2^40 by SGD with lr and momentum 0.5.
TEST_F(KeyedCheckpoints, Format3OpensAndItsKeysHaveNotAgedAtRest) {
  const std::string folder = directory_ + "/old";
  std::filesystem::copy(InSource("tests/data/checkpoint_3"), folder);
  // This gives its keys 20 minutes more to live, provided that the time since the save is made up
  // for.
  v1::Manifest manifest = Must(SavedCheckpoint::Load(folder)).manifest;
  manifest.set_saved_unix_ms(manifest.saved_unix_ms() - 1'200'000);
  for (const char* file : {"/manifest.json", "/manifest.xxh3"})
    std::filesystem::remove(folder + file);
  ASSERT_OK(WriteManifest(folder, manifest, {}, nullptr, absl::OkStatus));
  const EmbeddedFleet fleet([&](ServerOptions& options) {
    options.checkpoint_dir = directory_;
    options.restore = "old";
    options.tables = {{{.name = "ads", .shape = {0, 2}, .keyed = KeyedOptions{.ttl = 0.5}}}};
  });
  const Client client = fleet.Connect();
  const Table ads = Must(client.OpenTable("ads"));
  const IdList saved = {-1, 7, int64_t{1} << 40};
  PushKeys(ads, Iota(20, 100));
  EXPECT_TRUE(Eventually([&] { return Must(ads.Size()) <= 3; }));
  const Contents contents = ContentsOf(ads);
  EXPECT_EQ(contents.keys, saved);
  EXPECT_THAT(contents.arrays, ElementsAre(RawBytes(Floats{-0.5, -1, -0.5, -1, -0.5, -1}),
                                           RawBytes(Floats{1, 2, 1, 2, 1, 2})));
  DeleteAll(client);
}

TEST_F(KeyedCheckpoints, MalformedTensorsAreRefusedAndChangeNothing) {
  constexpr int64_t kUsed = 1 << 20;
  WriteByHand("good", "", {{"keys", {5, kUsed, 0, 0, 6, kUsed}}, {"rows", {50, 0, 60}}});
  WriteByHand("keyless", "", {{"rows", {50}}});
  WriteByHand("short", "", {{"keys", {5, kUsed, 6, kUsed}}, {"rows", {50}}});
  WriteByHand("twice", "", {{"keys", {5, kUsed, 5, kUsed}}, {"rows", {50, 51}}});
  const auto write_increment = [&](const char* name, const IdList& slots) {
    WriteByHand(name, "good",
                {{"keys", {7, kUsed, 8, kUsed}},
                 {"rows", {70, 80}},
                 {"index.keys", slots},
                 {"index.rows", slots}});
  };
  write_increment("grown", {1, 3});
  write_increment("gap", {1, 4});
  write_increment("unsorted", {1, 0});
  write_increment("unlisted", {1});
  const TestFleet fleet({.flags = {"--checkpoint-dir=" + directory_}});
  const Client client = fleet.Connect();
  ASSERT_OK(client.RestoreCheckpoint("grown"));
  for (const auto& [name, words] :
       {std::pair("keyless", "has no \"keys\""),
        {"short", "has 1 rows of \"rows\" in partition 0, and must have 2"},
        {"twice", "the key 5 twice"},
        {"gap", "no checkpoint of its chain has row 3"},
        {"unsorted", "does not list ascending rows"},
        {"unlisted", "for each of the 2 rows"}}) {
    EXPECT_ERROR(client.RestoreCheckpoint(name), kFailedPrecondition, words);
  }
  EXPECT_THAT(Must(Must(client.OpenTable("t")).Pull<int64_t>(Iota(5, 5))),
              ElementsAre(50, 60, 70, 80, 0));
}

}  // namespace
}  // namespace rowfleet
