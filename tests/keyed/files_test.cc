#include <csignal>
#include <cstring>
#include <limits>
#include <map>

#include "tensor/files/keyed_tensors.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/files.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

class KeyedFiles : public ::testing::Test {
 protected:
  using RowsByKey = std::map<int64_t, Floats>;

  // What the program prints, or its errors.
  static absl::StatusOr<std::string> Rowfleet(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), Built("rowfleet"));
    Program program(arguments);
    const int code = program.Wait();
    if (code == 0) return program.output();
    return code == 1 ? InvalidArgument(program.errors()) : Internal("it ended with ", code);
  }

  static KeyedTensors::RowsVisitor AddingTo(RowsByKey& all) {
    return [&all](Ids keys, const TensorView& rows) {
      const size_t width = RowElements(rows.shape());
      for (size_t i = 0; i < keys.size(); ++i) {
        Floats row(width);
        std::memcpy(row.data(), rows.data() + i * width * sizeof(float), width * sizeof(float));
        EXPECT_TRUE(all.emplace(keys[i], row).second) << keys[i] << " is there twice";
      }
      return absl::OkStatus();
    };
  }

  static RowsByKey RowsIn(const Table& table) {
    RowsByKey all;
    EXPECT_OK(table.Scan(AddingTo(all), {.with_rows = true}));
    return all;
  }

  static RowsByKey RowsIn(const std::string& path, const std::string& tensor) {
    RowsByKey all;
    EXPECT_OK(Must(KeyedTensors::Find(path, tensor))
                  .ReadRows([](int64_t) { return true; }, AddingTo(all)));
    return all;
  }

  // A file as safetensors.numpy.save_file() writes it. The row of keys[i] is {i}.
  std::string WriteUsersFile(const std::string& name, const IdList& keys,
                             const char* key_type = "U64", const char* rows_name = "rows") const {
    const size_t count = keys.size();
    const IdList rows = Iota(count);
    return folder_.Write(
        name, Safetensors(Cat(R"({"keys":{"dtype":")", key_type, R"(","shape":[)", count,
                              R"(],"data_offsets":[0,)", 8 * count, "]},\"", rows_name,
                              R"(":{"dtype":"F32","shape":[)", count, R"(,1],"data_offsets":[)",
                              8 * count, ",", 12 * count, "]}}"),
                          RawBytes(keys) + RawBytes(Floats(rows.begin(), rows.end()))));
  }

  TempDir folder_;
};

TEST_F(KeyedFiles, RowsAndStateGoOutOfAFleetOrACheckpointAndIntoAnother) {
  const TestFleet from({.flags = {"--checkpoint-dir=" + folder_.Path("")}});
  const TestFleet to({.partitions = 3});
  const Client source = from.Connect();
  const Client target = to.Connect();
  const TableSpec spec{.name = "t",
                       .shape = {0, 4},
                       .initializer = Normal{.seed = 1},
                       .push_handler = {"rowwise_adagrad", {{"lr", 0.1}}},
                       .keyed = KeyedOptions()};
  const Table table = Must(source.CreateTable(spec));
  const Table copy = Must(target.CreateTable(spec));
  const std::string out = folder_.Path("t.safetensors");
  ASSERT_OK(Rowfleet({"export", "--ip-config", from.ip_config(), "--table=t", "--out", out}));
  EXPECT_THAT(RowsIn(out, "rows"), IsEmpty());

  IdList keys = Iota(1000, -500);
  keys.push_back(std::numeric_limits<int64_t>::min());
  ASSERT_OK(table.Push(keys, Must(table.Pull<float>(keys))));
  ASSERT_OK(table.Erase(Iota(100)));
  ASSERT_OK(source.SaveCheckpoint({"saved"}));
  for (const auto& [state, tensor] :
       {std::pair<std::string, std::string>("", "rows"), {"sum", "state.sum"}}) {
    const RowsByKey expected = RowsIn(state.empty() ? table : Must(table.State(state)));
    EXPECT_EQ(expected.size(), 901);
    for (const std::string& origin :
         {"--ip-config=" + from.ip_config(), "--checkpoint=" + folder_.Path("saved")}) {
      ASSERT_OK(Rowfleet({"export", origin, "--table=t", "--state", state, "--out", out}));
      EXPECT_TRUE(RowsIn(out, tensor) == expected) << origin;
      EXPECT_EQ(Must(KeyedTensors::Find(out, tensor)).keys.offset % 8, 0);
    }
    EXPECT_EQ(Must(Rowfleet({"import", "--ip-config", to.ip_config(), "--table=t", "--state", state,
                             "--in", out})),
              "imported 901 rows\n");
    EXPECT_TRUE(RowsIn(state.empty() ? copy : Must(copy.State(state))) == expected);
  }
  EXPECT_ERROR(Rowfleet({"import", "--ip-config", to.ip_config(), "--table=t", "--in", out}),
               kInvalidArgument, R"(with the tensors "keys" and "rows")");
  EXPECT_ERROR(Rowfleet({"export", "--ip-config", from.ip_config(), "--table=t", "--out",
                         folder_.Path("t.npy")}),
               kInvalidArgument, "write a .safetensors file");
}

TEST_F(KeyedFiles, AnImportTakesAllTheRowsOrSaysWhyNot) {
  const TestFleet fleet({.partitions = 1});
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable(
      {.name = "t",
       .shape = {0, 1},
       .keyed = KeyedOptions{.capacity = 3, .admit_after = 2, .evict = Eviction::kLfu}}));
  const Table dense = Must(client.CreateTable({.name = "dense", .shape = {2, 1}}));
  ASSERT_OK(client.CreateTable({.name = "wide", .shape = {0, 2}, .keyed = KeyedOptions()}));
  const auto import = [&](const char* name, const std::string& path, const char* tensor = "") {
    return Rowfleet({"import", "--ip-config", fleet.ip_config(), "--table", name, "--in", path,
                     "--tensor", tensor});
  };
  const std::string four = WriteUsersFile("four", Iota(4));
  const std::string npy = folder_.Write("rows.npy", Npy(Floats{4, 5}, {2, 1}));
  EXPECT_ERROR(import("t", four), kInvalidArgument, "share of the capacity of 3");
  EXPECT_ERROR(import("t", npy), kInvalidArgument, "is no safetensors file");
  EXPECT_ERROR(import("t", WriteUsersFile("real", {1}, "F64")), kInvalidArgument,
               "int64 or uint64");
  EXPECT_ERROR(import("wide", four), kInvalidArgument, "is float32 [4, 1], and the table is");
  EXPECT_ERROR(import("dense", four), kInvalidArgument, "the table is not keyed");
  EXPECT_EQ(Must(table.Size()), 0);

  EXPECT_OK(import("t", WriteUsersFile("repeats", {-1, 8, -1, 9}, "I64", "values"), "values"));
  EXPECT_EQ(RowsIn(table), (RowsByKey{{-1, {2}}, {8, {1}}, {9, {3}}}));
  EXPECT_OK(import("dense", npy));
  EXPECT_THAT(Must(dense.Pull<float>(Iota(2))), ElementsAre(4, 5));
  // Key 8 is then the least used, and makes room for key 7.
  for (int push = 0; push < 3; ++push) ASSERT_OK(table.Push(IdList{-1, 9}, Floats(2)));
  EXPECT_ERROR(import("t", WriteUsersFile("more", {7, 8})), kInvalidArgument,
               "1 of them have been evicted");
}

TEST_F(KeyedFiles, AFleetFileDefinesKeyedTablesAndFillsThem) {
  // More than one piece, and the last key repeats the first.
  IdList keys = Iota(70'000, -5);
  keys.back() = keys.front();
  WriteUsersFile("ads.safetensors", keys);
  const std::string config = folder_.Write("fleet.yaml", R"(
ip_config: machines.txt
copies: 2
tables:
  - {name: ads, row_shape: [1], file: ads.safetensors, initializer: 0.5, admit_after: 2}
  - {name: users, row_shape: 4, dtype: float16, capacity: 1_000, evict: lfu, ttl: 3600}
  - {name: counts, row_shape: [], dtype: int64, push_handler: add}
)");
  Program up({Built("rowfleet"), "up", "--config", config, "--partitions=2"});
  const nlohmann::json status = Must(RunForJson({"status", "--config", config, "--wait=60"}));
  EXPECT_EQ(status["keyed_tables"].size(), 3) << up.errors();
  EXPECT_OK(Rowfleet({"verify", "--config", config}));
  Client client = Must(Client::Connect(folder_.Path("machines.txt")));
  const Table ads = Must(client.OpenTable("ads"));
  EXPECT_EQ(Must(ads.Size()), 69'999);
  EXPECT_THAT(Must(ads.Pull<float>(IdList{-5, -4, 69'000, -6})),
              ElementsAre(69'999, 1, 69'005, 0.5));
  const TableSpec users = Must(Must(client.OpenTable("users")).Describe()).spec;
  EXPECT_THAT(users.shape, ElementsAre(0, 4));
  EXPECT_EQ(users.keyed, (KeyedOptions{.capacity = 1000, .evict = Eviction::kLfu, .ttl = 3600}));
  EXPECT_THAT(Must(client.OpenTable("counts")).shape(), ElementsAre(0));
  EXPECT_OK(client.Close());
  up.Signal(SIGTERM);
  EXPECT_EQ(up.Wait(), 0);
}

TEST_F(KeyedFiles, AFaultInAFleetFileStopsTheFleet) {
  const TestFleet fleet({.partitions = 1, .start = false});
  WriteUsersFile("four", Iota(4));
  for (const auto& [table, words] :
       {std::pair("shape: [4], ttl: 5", "tables[0].ttl: it is for a keyed table"),
        {"row_shape: [4], shape: [0, 4]", "is keyed, and has no \"shape\""},
        {"row_shape: [0, 4]", "row_shape[0]"},
        {"row_shape: 4, evict: fifo", "one of lru, lfu"},
        {"row_shape: 4, ttl: 7d", "a number of seconds"},
        {"file: four", "a keyed table has a \"row_shape\""},
        {"row_shape: 2, file: four", "is float32 [4, 1], and the table is"},
        {"row_shape: 1, file: four, capacity: 3", "more keys than its share of the capacity"}}) {
    const std::string config = folder_.Write("fleet.yaml", Cat("tables: [{name: t, ", table, "}]"));
    EXPECT_ERROR(
        Rowfleet({"server", "--server-id=0", "--ip-config", fleet.ip_config(), "--config", config}),
        kInvalidArgument, words);
  }
}

TEST_F(KeyedFiles, AnEmbeddedServerKeepsItsOwnKeysOfThoseThatItIsGiven) {
  PreloadedTable given{{.name = "t", .shape = {0}, .keyed = KeyedOptions()}};
  given.load = [](const PreloadedTable::AddRows& add) { return add(Iota(50), Floats(50, 2)); };
  const EmbeddedFleet fleet([&](ServerOptions& options) { options.tables = {given}; });
  const Client client = fleet.Connect();
  const Table table = Must(client.OpenTable("t"));
  EXPECT_EQ(Must(table.Size()), 50);
  EXPECT_THAT(Must(table.Pull<float>(Iota(50))), Each(2));
  given.fill = [](Ids /*ids*/, const MutableTensorView& /*rows*/) { return absl::OkStatus(); };
  EXPECT_ERROR(Server::Start({.fleet = fleet.config(), .tables = {given}}), kInvalidArgument,
               "from a load");
}

}  // namespace
}  // namespace rowfleet
