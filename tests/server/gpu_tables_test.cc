// Tables on a GPU, through real gRPC.
#include <atomic>
#include <nlohmann/json.hpp>
#include <random>

#include "kernels/gpu/gpu_device.h"
#include "server/runtime/device_registry.h"
#include "tests/kernels/conformance.h"
#include "tests/keyed/scenario.h"
#include "tests/support/disk_hook.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/emulated_gpu.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

void Halve(const HandlerCall& call) {
  for (float& element : ElementsOf<float>(call.rows)) element /= 2;
}

absl::Status PutIdsFirst(std::span<const int64_t> ids, const MutableTensorView& rows) {
  for (size_t i = 0; i < ids.size(); ++i)
    ElementsOf<float>(rows)[2 * i] = static_cast<float>(ids[i]);
  return absl::OkStatus();
}

// The first machine keeps its tables on the CPU unless they say otherwise, and the second on its
// GPU.
class GpuTables : public ::testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    if (GetParam() == Backend::kCuda) SkipWithoutGpu();
    if (IsSkipped() || HasFailure()) return;
    if (GetParam() == Backend::kEmulated) {
      DeviceRegistry::SetGpuOpenerForTest(
          [this](int index) { return MakeGpuDevice(MakeEmulatedGpu(index, controls_)); });
    }
    fleet_.emplace(
        [this](ServerOptions& options) {
          options.device = options.server_id < options.fleet.copies ? "cpu" : "cuda:0";
          options.checkpoint_dir = checkpoints_.Path("");
          options.checkpoint_buffer = 6 << 20;
          options.handlers = {.push = {{"halve", Halve}}, .pull = {{"halve", Halve}}};
          options.plugins = {Built("../lib/example_plugin.so")};
          options.tables = {{{.name = "preloaded", .shape = {4, 2}}, PutIdsFirst}};
        },
        copies_);
    client_ = fleet_->Connect();
  }

  void TearDown() override {
    client_.reset();
    fleet_.reset();
    DeviceRegistry::SetGpuOpenerForTest(nullptr);
  }

  std::shared_ptr<EmulatedGpuControls> controls_ = std::make_shared<EmulatedGpuControls>();
  int copies_ = 1;
  TempDir checkpoints_;
  std::optional<EmbeddedFleet> fleet_;
  std::optional<Client> client_;
};

// All that a client can see of a table, after each kind of call.
std::vector<Floats> Exercise(const Client& client, const std::string& device) {
  constexpr int64_t kRows = 300;
  constexpr int64_t kWidth = 36;
  const Table table = Must(client.CreateTable({.name = device,
                                               .shape = {kRows, kWidth},
                                               .initializer = Normal{.seed = 3},
                                               .device = device == "usual" ? "" : device}));
  std::mt19937_64 random(1);
  std::vector<Floats> seen;
  int64_t step = 0;
  for (const char* handler :
       {"add", "adam", "rowwise_adagrad", "v = v + value ** 2; row -= value / sqrt(v)", "halve"}) {
    EXPECT_OK(table.SetPushHandler({handler}));
    const IdList ids = RandomIds(500, kRows, random);
    const Doubles numbers = RandomNumbers(DType::kFloat32, ids.size() * kWidth, random);
    const Floats values(numbers.begin(), numbers.end());
    EXPECT_OK(table.Push(ids, values));
    EXPECT_OK(table.Push(ids, values, {.step = step++}));
    EXPECT_OK(table.Assign(IdList{7, 299}, Floats(2 * kWidth, 0)));
    for (const std::string& name : Must(table.Describe()).state) {
      const Table state = Must(table.State(name));
      EXPECT_OK(state.Read(Iota(kRows), seen.emplace_back(kRows * state.row_elements())));
    }
    seen.push_back(Must(table.Pull<float>(Iota(kRows))));
    seen.push_back({static_cast<float>(Must(table.CountNonzero()))});
  }
  for (const char* handler : {"read", "float16", "value = exp(row / 9)", "halve"}) {
    EXPECT_OK(table.SetPullHandler({handler}));
    seen.push_back(Must(table.Pull<float>(Iota(kRows))));
    EXPECT_OK(table.PullPooled({Iota(kRows), IdList{0, 5, 200}}, seen.emplace_back(3 * kWidth)));
  }
  return seen;
}

TEST_P(GpuTables, GiveWhatCpuTablesGiveToTheBit) {
  EXPECT_TRUE(Exercise(*client_, "cuda") == Exercise(*client_, "cpu"));
  EXPECT_THAT(Must(Must(client_->OpenTable("preloaded")).Pull<float>(Iota(4))),
              ElementsAre(0, 0, 1, 0, 2, 0, 3, 0));
}

TEST_P(GpuTables, ThatAreKeyedAgreeWithADictionary) {
  ExpectLikeADictionary(fleet_->config(), {.capacity = 150, .admit_after = 2}, "cuda");
}

// The arrays are copied several times as they grow, and then their slots are reused.
TEST_P(GpuTables, ThatAreKeyedGiveWhatCpuTablesGiveThroughGrowthAndEviction) {
  constexpr int64_t kWidth = 256;
  constexpr int64_t kKeys = kSanitized ? 3000 : 12'000;
  const auto train = [&](const std::string& device) {
    const Table table =
        Must(client_->CreateTable({.name = device,
                                   .shape = {0, kWidth},
                                   .initializer = Uniform{.seed = 3},
                                   .push_handler = {"rowwise_adagrad"},
                                   .device = device,
                                   .keyed = KeyedOptions{.capacity = kKeys * 3 / 4}}));
    for (int64_t first = 0; first < kKeys; first += kKeys / 10) {
      const IdList keys = NthKeys(kKeys / 8, first);
      EXPECT_OK(table.Push(keys, Must(table.Pull<float>(keys))));
    }
    EXPECT_EQ(Must(table.Size()), kKeys * 3 / 4);
    return Must(table.WithMissing(Missing::kZeros).Pull<float>(NthKeys(kKeys)));
  };
  EXPECT_TRUE(train("cuda") == train("cpu"));
}

TEST_P(GpuTables, AreSavedAndRestoredWithTheirState) {
  constexpr int64_t kRows = 5000;  // Each partition's rows are saved in several pieces.
  constexpr int64_t kWidth = 64;
  ASSERT_OK(client_->CreateTable({.name = "t",
                                  .shape = {kRows, kWidth},
                                  .initializer = Normal{.seed = 3},
                                  .push_handler = {"adam"},
                                  .device = "cuda"}));
  const auto step = [&](float gradient) {
    const Table table = Must(client_->OpenTable("t"));
    EXPECT_OK(table.Push(Iota(kRows), Floats(kRows * kWidth, gradient)));
    return Must(table.Pull<float>(Iota(kRows)));
  };
  step(1);
  ASSERT_OK(client_->SaveCheckpoint({"saved"}));
  const Floats undisturbed = step(-2);
  ASSERT_OK(client_->RestoreCheckpoint("saved"));
  EXPECT_TRUE(step(-2) == undisturbed);
}

// The pushes keep over a quarter of the buffer, so some of the old values go through the disk.
TEST_P(GpuTables, AreSavedAsOfOneMomentWhilePushesGoOnAsOnTheCpu) {
  constexpr int64_t kRows = 4000;
  constexpr int64_t kWidth = 256;
  constexpr int64_t kPushed = 100;
  for (const char* device : {"cpu", "cuda"}) {
    SCOPED_TRACE(device);
    const Table table = Must(client_->CreateTable({.name = "t",
                                                   .shape = {kRows, kWidth},
                                                   .weights = {1, kRows - 1},
                                                   .initializer = Normal{.seed = 3},
                                                   .push_handler = {"adam"},
                                                   .device = device},
                                                  IfExists::kReplace));
    const auto bits = [&] {
      const Table now = Must(client_->OpenTable("t"));
      std::vector<Floats> arrays = {Must(now.Pull<float>(Iota(kRows)))};
      for (const char* state : {"m", "v"})
        EXPECT_OK(Must(now.State(state)).Read(Iota(kRows), arrays.emplace_back(kRows * kWidth)));
      return arrays;
    };
    std::atomic<int> pushes = 0;
    const DiskHook hook(checkpoints_.Path(""), "table-1.part-1.safetensors", [&] {
      std::mt19937 random(++pushes);
      IdList ids(kPushed);
      for (int64_t& id : ids) id = 10 + random() % (kRows - 10);  // All are in partition 1.
      EXPECT_OK(table.Push(ids, Floats(kPushed * kWidth, 1)));
    });
    std::map<std::string, std::vector<Floats>> saved;
    for (const bool incremental : {false, true}) {
      std::vector<Floats> before = bits();
      const Checkpoint checkpoint = Must(client_->SaveCheckpoint({.incremental = incremental}));
      EXPECT_EQ(checkpoint.parent.empty(), !incremental);
      EXPECT_TRUE(bits() != before);
      saved[checkpoint.name] = std::move(before);
    }
    for (const auto& [name, arrays] : saved) {
      ASSERT_OK(client_->RestoreCheckpoint(name));
      EXPECT_TRUE(bits() == arrays) << name;
    }
  }
}

TEST_P(GpuTables, ShowInStatus) {
  ASSERT_OK(client_->CreateTable({.name = "hot", .shape = {4}, .device = "cuda"}));
  const TempDir folder;
  std::vector<std::string> command = {Built("rowfleet"), "status", "--ip-config",
                                      folder.Write("ips", fleet_->config().ToString())};
  Program text(command);
  ASSERT_EQ(text.Wait(), 0);
  EXPECT_THAT(text.output(), HasSubstr(" cpu,cuda:0 "));
  command.emplace_back("--json");
  Program json(command);
  ASSERT_EQ(json.Wait(), 0);
  const nlohmann::json status = nlohmann::json::parse(json.output());
  EXPECT_EQ(status["servers"][1]["device"], "cuda:0");
  EXPECT_EQ(status["tables"][0]["devices"].dump(), R"(["cpu","cuda:0"])");
  EXPECT_EQ(status["tables"][1]["devices"].dump(), R"(["cuda:0","cuda:0"])");
}

TEST_P(GpuTables, ThatDoNotFitAreRefusedAndTheRestGoOn) {
  EXPECT_ERROR(
      client_->CreateTable({.name = "vast", .shape = {int64_t{1} << 40}, .device = "cuda"}),
      kResourceExhausted, "2.0 TiB on cuda:0");
  const Table table = Must(client_->OpenTable("preloaded"));
  ASSERT_OK(table.Push(IdList{3}, Floats{5, 6}));
  EXPECT_THAT(Must(table.Pull<float>(IdList{3})), ElementsAre(5, 6));
}

TEST_P(GpuTables, AreReportedLostWithTheirGpu) {
  if (GetParam() == Backend::kCuda) GTEST_SKIP() << "a real GPU is not made to fail";
  const Table table = Must(client_->OpenTable("preloaded"));
  controls_->failed = true;
  EXPECT_ERROR(table.Pull<float>(IdList{3}), kDataLoss, "cuda:0 failed");
  EXPECT_ERROR(table.Push(IdList{3}, Floats{5, 6}), kDataLoss, "cuda:0 failed");
  EXPECT_OK(table.Pull<float>(IdList{0}));
}

INSTANTIATE_TEST_SUITE_P(On, GpuTables, ::testing::Values(Backend::kEmulated, Backend::kCuda),
                         ::testing::PrintToStringParamName());

// Each partition has one copy on the CPU, and one on the GPU.
class GpuBackups : public GpuTables {
 protected:
  GpuBackups() { copies_ = 2; }
};

TEST_P(GpuBackups, StayEqualToCpuCopiesThroughFailoversAndRejoins) {
  Exercise(*client_, "usual");
  const Table table = Must(client_->OpenTable("usual"));
  ASSERT_OK(table.SetPushHandler({"adam"}));
  ASSERT_OK(table.SetPullHandler({"read"}));
  const IdList ids = Iota(table.rows());
  DictionaryScenario keyed(fleet_->config(),
                           {.name = "keyed",
                            .shape = {0, 5},
                            .push_handler = {"adagrad"},
                            .keyed = KeyedOptions{.capacity = 100}},
                           1);
  for (const int primary : {0, 2}) {
    for (int step = 0; step < 15; ++step) keyed.Step(300);
    ASSERT_OK(table.Push(ids, Floats(ids.size() * table.row_elements(), 0.3F)));
    EXPECT_OK(Verify(fleet_->config()));
    const Floats before = Must(table.Pull<float>(ids));
    fleet_->Stop(primary);
    fleet_->Start(primary);
    ASSERT_TRUE(AwaitWhole(fleet_->config()));
    EXPECT_TRUE(Must(table.Pull<float>(ids)) == before);
    keyed.CheckAll();
  }
  EXPECT_OK(Verify(fleet_->config()));
}

TEST_P(GpuBackups, TakeOverFromAPrimaryWhoseGpuFails) {
  if (GetParam() == Backend::kCuda) GTEST_SKIP() << "a real GPU is not made to fail";
  const Table table = Must(client_->OpenTable("preloaded"));
  controls_->failed = true;
  const IdList ids = {0, 3};
  const Floats rows = {1, 2, 3, 4};
  const Future push = table.PushAsync(ids, rows);
  EXPECT_ERROR(fleet_->server(2).Wait(), kDataLoss, "cuda:0 failed");
  fleet_->Stop(2);
  EXPECT_OK(push.Wait());
  EXPECT_EQ(Must(table.Pull<float>(ids)), rows);
  EXPECT_TRUE(Eventually([&] { return Must(Describe(fleet_->config(), 0)).in_sync_size() == 1; }));
}

INSTANTIATE_TEST_SUITE_P(On, GpuBackups, ::testing::Values(Backend::kEmulated, Backend::kCuda),
                         ::testing::PrintToStringParamName());

TEST(AnAbsentGpu, IsAClearError) {
  TestFleet fleet({.partitions = 1, .start = false});
  for (const auto& [device, words] : {std::pair("cuda:999", "cannot use cuda:999: "),
                                      {"gpu", "\"gpu\" is not cpu, cuda or cuda:N"}}) {
    Program up({Built("rowfleet"), "up", "--ip-config", fleet.ip_config(), "--device", device});
    EXPECT_EQ(up.Wait(), 1);
    EXPECT_THAT(up.errors(), HasSubstr(words));
  }
  fleet.Start(0);
  const Client client = fleet.Connect();
  EXPECT_ERROR(client.CreateTable({.name = "t", .shape = {1}, .device = "cuda:999"}),
               kFailedPrecondition, "cannot use cuda:999: ");
  EXPECT_ERROR(client.CreateTable({.name = "t", .shape = {1}, .device = "cuda:-1"}),
               kInvalidArgument, "\"cuda:-1\"");
  EXPECT_THAT(Must(client.ListTables()), IsEmpty());
}

}  // namespace
}  // namespace rowfleet
