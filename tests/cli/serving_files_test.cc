#include <csignal>

#include "tensor/files/dgl_tensors.h"
#include "tests/support/files.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

std::vector<std::byte> PullBytes(const Table& table, const IdList& ids) {
  Shape shape = table.shape();
  shape[0] = std::ssize(ids);
  std::vector<std::byte> rows(Must(ByteSize(table.dtype(), shape)));
  EXPECT_OK(table.Pull(ids, {rows.data(), table.dtype(), shape}));
  return rows;
}

void Flatten(const nlohmann::json& rows, std::vector<double>& numbers) {
  if (!rows.is_array()) return numbers.push_back(rows);
  for (const nlohmann::json& row : rows) Flatten(row, numbers);
}

void ExpectMarket(Client& client) {
  const nlohmann::json expected = LoadJson(InSource("tests/data/market-3/expected.json"));
  EXPECT_EQ(Must(client.ListTables()).size(), expected["tables"].size());
  for (const auto& [name, wanted] : expected["tables"].items()) {
    const Table table = Must(client.OpenTable(name));
    EXPECT_EQ(NameOf(table.dtype()), wanted["dtype"].get<std::string>());
    EXPECT_EQ(table.shape(), wanted["shape"].get<Shape>());
    const IdList ids = Iota(table.shape()[0]);
    const std::vector<std::byte> bytes = PullBytes(table, ids);
    std::vector<double> numbers;
    VisitDType(table.dtype(), [&]<typename T>(std::type_identity<T>) {
      using Wide = std::conditional_t<std::is_arithmetic_v<T>, double, float>;
      for (const T value :
           std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T))) {
        numbers.push_back(static_cast<Wide>(value));
      }
    });
    std::vector<double> dgls;
    Flatten(wanted["rows"], dgls);
    EXPECT_EQ(numbers, dgls) << name;
    for (const int64_t id : ids) {
      EXPECT_EQ(table.policy().Locate(id).partition,
                expected["types"][table.policy().name()]["partition"][id]);
    }
  }
}

void ExpectCoraThrough(const std::string& config, int parts) {
  const TestFleet fleet({.partitions = parts, .flags = {"--part-config", config}});
  Client client = fleet.Connect();
  const IdList old_ids = LoadNpy<int64_t>(PathBeside(config, "original_node_id.npy"));
  IdList new_ids(old_ids.size());
  for (size_t id = 0; id < old_ids.size(); ++id) new_ids.at(old_ids[id]) = id;
  for (const char* name : {"feat", "label"}) {
    EXPECT_TRUE(PullBytes(Must(client.OpenTable(Cat("node~_N~", name))), new_ids) ==
                LoadNpy<std::byte>(SharedData(Cat("cora/", name, ".npy"))))
        << name;
  }
}

// What ends a server with these flags.
std::string RefusalOf(std::vector<std::string> flags) {
  flags.insert(flags.begin(), {Built("rowfleet"), "server", "--server-id=0"});
  Program server(flags);
  EXPECT_EQ(server.Wait(), 1);
  return server.errors();
}

TEST(ServingFiles, EachServerNeedsOnlyItsOwnPartAndBackupsNone) {
  const TempDir folder;
  TestFleet fleet({.partitions = 3, .start = false, .copies = 2});
  for (int id = 0; id < 6; ++id) {
    const std::string config = folder.Write(
        Cat(id, "/market.json"), Must(ReadFile(InSource("tests/data/market-3/market.json"))));
    const std::string part = Cat("part", id / 2);
    if (id % 2 == 0)
      std::filesystem::copy(InSource("tests/data/market-3/" + part), PathBeside(config, part));
    fleet.Start(id, {"--part-config", config});
  }
  Client client = fleet.Connect();
  ExpectMarket(client);
  fleet.Kill(2);
  ExpectMarket(client);
  EXPECT_OK(client.CreateTable({.name = "h", .shape = {30, 2}, .policy = "node~user"}));
}

TEST(ServingFiles, CoraComesBackAsDglCutIt) {
  SKIP_WITHOUT_SHARED_DATA();
  ExpectCoraThrough(SharedData("dgl/cora-2/cora.json"), 2);
}

TEST(ServingFiles, CoraComesBackAsItIsCutHere) {
  SKIP_WITHOUT_SHARED_DATA();
  const TempDir folder;
  for (const int parts : kSanitized ? std::vector{2} : std::vector{2, 4, 8}) {
    const nlohmann::json report = Must(
        RunForJson({"partition", "--edges", SharedData("cora/edges.txt"), "--parts", Cat(parts),
                    "--out", folder.Path(Cat(parts)), "--node-feature", SharedData("cora/feat.npy"),
                    "--node-feature", "label=" + SharedData("cora/label.npy")}));
    EXPECT_EQ(report["edges"], 5278);
    ExpectCoraThrough(report["config"], parts);
  }
}

TEST(ServingFiles, PartsThatDoNotFitTheFleetOrEachOtherStopIt) {
  const TempDir folder;
  std::filesystem::copy(InSource("tests/data/partition_1"), folder.Path("g"),
                        std::filesystem::copy_options::recursive);
  const std::string config = folder.Path("g/graph.json");
  TestFleet fleet({.partitions = 3, .start = false});
  EXPECT_THAT(RefusalOf({"--ip-config", fleet.ip_config(), "--part-config", config}),
              HasSubstr("graph.json\": num_parts is 2, and the ip_config lists 3 machines"));

  folder.Write("g/part1/node_feat.dgl",
               DglFileHeader(1) + DglTensorHeader("_N/x", DType::kInt8, {3}) + "abc");
  Program up({Built("rowfleet"), "up", "--ip-config", folder.Path("ip"), "--partitions=2",
              "--part-config", config});
  EXPECT_EQ(up.Wait(), 1);
  EXPECT_THAT(up.errors(),
              AllOf(HasSubstr("int8 [6] against float32 [6, 2]"), HasSubstr("part0/node_feat.dgl"),
                    HasSubstr("part1/node_feat.dgl")));
}

TEST(FleetFile, GivesOptionsAndTablesAndYieldsToFlags) {
  const TempDir folder;
  folder.Write("data/ids.npy", Npy(Iota(14), {7, 2}));
  folder.Write("data/m.safetensors",
               Safetensors(R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},)"
                           R"("b":{"dtype":"F32","shape":[3],"data_offsets":[4,16]}})",
                           RawBytes<float>({1, 2, 3, 4})));
  folder.Write("secret", "open sesame");
  const std::string config = folder.Write(
      "fleet.yaml", Cat("part_config: ", InSource("tests/data/partition_1/graph.json"), R"(
ip_config: machines.txt
token_file: secret
max_memory: 1K
client_timeout: 30
insecure: no
copies: 1
bind: not a host
tables:
  - {name: empty, shape: [6], dtype: int32, policy: node}
  - name: emb
    shape: [1_000, 4]
    weights: [1, 3]
    initializer: {kind: normal, stddev: 0.5, seed: 7}
    push_handler: {name: sgd, lr: 0.25, repeats: mean}
  - {name: ids, file: data/ids.npy, policy: interleaved}
  - {name: bias, file: data/m.safetensors, tensor: b, push_handler: add}
)"));
  Program up({Built("rowfleet"), "up", "--config", config, "--partitions=2", "--max-memory=64M",
              "--bind", ""},
             {"DGL_NUM_SERVER=2"});
  EXPECT_EQ(Must(RunForJson({"status", "--config", config, "--wait=60"}))["tables"].size(), 7)
      << up.errors();
  EXPECT_ERROR(Client::Connect(folder.Path("machines.txt")), kUnauthenticated, "");
  Client client = Must(Client::Connect(folder.Path("machines.txt"), {.token = "open sesame"}));
  EXPECT_EQ(client.fleet().copies, 1);
  EXPECT_THAT(Must(Must(client.OpenTable("empty")).Pull<int32_t>(Iota(6))), Each(0));
  EXPECT_EQ(Must(Must(client.OpenTable("ids")).Pull<int64_t>(Iota(7))), Iota(14));
  EXPECT_THAT(Must(Must(client.OpenTable("bias")).Pull<float>(Iota(3))), ElementsAre(2, 3, 4));
  EXPECT_EQ(Must(Must(client.OpenTable("emb")).Describe()).spec,
            (TableSpec{.name = "emb",
                       .shape = {1000, 4},
                       .weights = {1, 3},
                       .initializer = Normal{0, 0.5, 7},
                       .push_handler = {"sgd", {{"lr", 0.25}}, Repeats::kMean}}));
  up.Signal(SIGTERM);
  EXPECT_EQ(up.Wait(), 0);
}

TEST(FleetFile, ListsServersThatHaveAddressesOfTheirOwn) {
  const TempDir folder;
  const LoopbackFleet ports = Must(LoopbackFleet::Reserve(5));
  const std::vector<Address>& at = ports.config.servers;
  const std::string config = folder.Write(
      "fleet.yaml",
      Cat("copies: 2\ncoordinator: ", at[4].ToString(),
          "\ntables: [{name: t, shape: [4], initializer: 3}]\nservers: [", at[3].ToString(), ", ",
          at[1].ToString(), ", ", at[2].ToString(), ", ", at[0].ToString(), "]"));
  const Program coordinator({Built("rowfleet"), "coordinator", "--config", config});
  const Program up({Built("rowfleet"), "up", "--config", config});
  const nlohmann::json status = Must(RunForJson({"status", "--config", config, "--wait=60"}));
  EXPECT_EQ(status["servers"][3]["address"], at[0].ToString());
  EXPECT_EQ(status["servers"][3]["state"], "backup");
  Client client = Must(Client::Connect(FleetConfig{{at[3], at[2]}}));
  EXPECT_THAT(Must(Must(client.OpenTable("t")).Pull<float>(Iota(4))), Each(3));
}

TEST(FleetFile, AFaultNamesItsLine) {
  const TempDir folder;
  const TestFleet fleet({.partitions = 1, .start = false});
  folder.Write("x.npy", Npy(Iota(4), {4}));
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"max-memroy: 1G",
            "line 2, max-memroy: there is no such key; the nearest is \"max_memory\""},
           {"threads: -1", "line 2, threads"},
           {"client_timeout: .nan", "line 2, client_timeout"},
           {"tables:\n- name: t\n  shap: [1]",
            "line 4, tables[0].shap: there is no such key; the nearest is \"shape\""},
           {"tables:\n- {name: t, shape: [1], push_handler: {name: sgd, rate: 1}}",
            "line 3, tables[0]: "},
           {"tables:\n- {name: t, shape: [5], file: x.npy}",
            "x.npy\" is int64 [4], and the table is int64 [5]"},
           {"tables:\n- {name: t, file: x.npy, policy: node}", "preloading \"t\" from"},
           {"tables:\n- {name: t, shape: [4], file: }", "line 3, tables[0]: \"file\" has no value"},
           {"servers: [a, a]", "servers[1]: a:30050 is listed twice"}}) {
    EXPECT_THAT(RefusalOf({"--ip-config", fleet.ip_config(), "--config",
                           folder.Write("fleet.yaml", "# A fleet\n" + text)}),
                HasSubstr(words));
  }
}

}  // namespace
}  // namespace rowfleet
