#include "tests/support/test_fleet.h"

#include <csignal>
#include <map>
#include <set>

#include "base/text_file.h"
#include "net/rpc/typed_call.h"
#include "net/shm/segment_exchange.h"

namespace rowfleet {

TestFleet::TestFleet(Options options)
    : options_(std::move(options)),
      ports_(Must(LoopbackFleet::Reserve(options_.partitions, options_.copies))),
      ip_config_(folder_.Write("ip_config.txt", ports_.config.ToString())),
      servers_(ports_.config.size()) {
  options_.flags.insert(options_.flags.end(), options_.security_flags.begin(),
                        options_.security_flags.end());
  if (options_.copies > 1) {
    if (options_.coordinator.empty()) {
      options_.coordinator = DefaultCoordinator(config()).ToString();
      StartCoordinator();
    }
    options_.flags.push_back(Cat("--copies=", options_.copies));
    options_.flags.push_back(Cat("--rebalance-after=", options_.rebalance_after));
    options_.flags.push_back(Cat("--coordinator=", options_.coordinator));
  }
  for (int id = 0; options_.start && id < config().size(); ++id) Start(id);
}

void TestFleet::StartCoordinator() {
  coordinator_.reset();
  std::vector<std::string> command = {Built("rowfleet"),    "coordinator", "--bind",
                                      options_.coordinator, "--state",     folder_.Path("views")};
  command.insert(command.end(), options_.security_flags.begin(), options_.security_flags.end());
  coordinator_ = std::make_unique<Program>(command);
  EXPECT_TRUE(coordinator_->AwaitOutput("listens on")) << coordinator_->errors();
}

TestFleet::~TestFleet() {
  std::erase(servers_, nullptr);
  for (const auto& server : servers_) {
    server->Signal(SIGCONT);
    server->Signal(SIGTERM);
  }
  for (const auto& server : servers_) {
    EXPECT_EQ(server->Wait(), 0);
    if (::testing::Test::HasFailure()) std::cerr << "A server's log:\n" << server->errors();
  }
}

void TestFleet::Start(int id, const std::vector<std::string>& more_flags) {
  std::vector<std::string> command = {Built("rowfleet"), "server",      "--ip-config",
                                      ip_config_,        "--server-id", Cat(id)};
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  command.insert(command.end(), more_flags.begin(), more_flags.end());
  servers_[id] = std::make_unique<Program>(command);
  EXPECT_TRUE(servers_[id]->AwaitOutput("listens on")) << servers_[id]->errors();
}

void TestFleet::Kill(int id) {
  EXPECT_TRUE(servers_[id]->IsRunning()) << servers_[id]->errors();
  servers_[id].reset();
}

Client TestFleet::Connect(const ClientOptions& options) const {
  return Must(Client::Connect(ip_config_, options));
}

std::unique_ptr<Program> TestFleet::StartActor(const std::string& act, int rank,
                                               int world_size) const {
  return std::make_unique<Program>(std::vector{Built("test_actor"), act, ip_config_},
                                   std::vector<std::string>{"ROWFLEET_JOB=test", Cat("RANK=", rank),
                                                            Cat("WORLD_SIZE=", world_size)});
}

absl::StatusOr<v1::ServerInfo> Describe(const FleetConfig& fleet, int server,
                                        const Credentials& credentials) {
  Poller poller;
  Channel channel(poller, fleet.servers[server], credentials);
  return Invoke(channel, methods::kDescribe, {v1::Greeting()}, {After(kPatience)});
}

bool AwaitWhole(const FleetConfig& fleet, const Credentials& credentials) {
  return Eventually([&] {
    // A member that has been restarted, or replaced, has another view than the rest.
    std::map<int, std::set<uint64_t>> terms;
    int primaries = 0;
    for (int id = 0; id < fleet.size(); ++id) {
      const v1::ServerInfo info = Describe(fleet, id, credentials).value_or(v1::ServerInfo());
      const bool leads = info.state() == v1::ServerInfo::STATE_SERVING;
      if (!leads && info.state() != v1::ServerInfo::STATE_BACKUP) return false;
      terms[info.partition()].insert(info.reign());
      if (info.in_sync_size() < fleet.copies || terms[info.partition()].size() > 1) return false;
      primaries += leads ? 1 : 0;
    }
    return primaries == fleet.partitions();
  });
}

int PrimaryOf(const FleetConfig& fleet, int partition) {
  for (int copy = 0; copy < fleet.copies; ++copy) {
    const int id = fleet.ServerOf(partition, copy);
    if (Must(Describe(fleet, id)).state() == v1::ServerInfo::STATE_SERVING) return id;
  }
  throw std::runtime_error("the partition has no primary");
}

absl::Status Verify(const FleetConfig& fleet) {
  const TempDir folder;
  Program verify(
      {Built("rowfleet"), "verify", "--ip-config", folder.Write("fleet", fleet.ToString())});
  if (verify.Wait() != 0) return DataLoss(verify.output(), verify.errors());
  EXPECT_THAT(verify.output(), HasSubstr(Cat(fleet.copies, " copies of ")));
  return absl::OkStatus();
}

std::shared_ptr<const Segment> MapFirstTable(const TestFleet& fleet, int server, size_t floats) {
  const v1::ServerInfo info = Must(Describe(fleet.config(), server));
  const SegmentId id{Generation{info.generation()}, Incarnation{info.incarnation()}, TableId{1}};
  absl::StatusOr<std::shared_ptr<const Segment>> segment;
  std::ignore =
      Eventually([&] { return (segment = FetchSegment(id, floats * sizeof(float), "")).ok(); });
  return Must(std::move(segment));
}

float TallyIn(const Segment& segment) {
  return *reinterpret_cast<const volatile float*>(segment.data());
}

int MappedShards(pid_t pid) {
  const std::string maps = Must(ReadFile(Cat("/proc/", pid, "/maps")));
  int count = 0;
  for (size_t at = 0; (at = maps.find("memfd:rowfleet", at + 1)) != std::string::npos;) ++count;
  return count;
}

}  // namespace rowfleet
