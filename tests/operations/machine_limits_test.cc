// Real servers under real limits on threads, descriptors and address space.
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <filesystem>
#include <thread>

#include "base/cgroup.h"
#include "net/services/health.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// Sets the soft limit of a running process, so that it can be raised again.
void SetSoftLimit(pid_t pid, decltype(RLIMIT_AS) resource, rlim_t value) {
  rlimit limit{};
  ASSERT_EQ(prlimit(pid, resource, nullptr, &limit), 0);
  limit.rlim_cur = value;
  ASSERT_EQ(prlimit(pid, resource, &limit, nullptr), 0);
}

void LeaveAddressSpace(pid_t pid, uint64_t bytes) {
  const std::string status = ReadKernelFile(Cat("/proc/", pid, "/status"));
  SetSoftLimit(pid, RLIMIT_AS, NumberAfter(status, "VmSize:").value_or(0) * 1024 + bytes);
}

// Fills server 0 of a pair with clients, and then makes server 1 take them over. With no
// `limit_name`, a hundred clients must fit.
void ExpectAFullHouseToSurvive(const TestFleet& fleet, const std::string& limit_name,
                               const std::function<void()>& restart_primary) {
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  const ClientOptions options{.same_host = false, .outage_timeout = kPatience};
  std::vector<Client> clients;
  std::vector<Table> tables;
  float pushes = 0;
  const auto push = [&pushes](const Table& table) {
    EXPECT_OK(table.Push(IdList{0}, Floats{1}));
    ++pushes;
  };
  clients.push_back(fleet.Connect(options));
  tables.push_back(
      Must(clients[0].CreateTable({.name = "t", .shape = {1}, .push_handler = {"add"}})));
  absl::Status refusal;
  while (clients.size() < 100) {
    absl::StatusOr<Client> next = Client::Connect(fleet.config(), options);
    refusal = next.status();
    if (!refusal.ok()) break;
    clients.push_back(*std::move(next));
    push(tables.emplace_back(Must(clients.back().OpenTable("t"))));
  }
  if (limit_name.empty()) {
    EXPECT_OK(refusal);
  } else {
    EXPECT_ERROR(refusal, kResourceExhausted, limit_name);
  }
  EXPECT_GT(clients.size(), 2);
  std::ranges::for_each(tables, push);
  for (const Client& client : clients) EXPECT_OK(client.Barrier());
  EXPECT_OK(CheckHealth(fleet.config().servers[0], {}, kInSyncCheck, After(kPatience)));
  Program status({Built("rowfleet"), "status", "--ip-config", fleet.ip_config(), "--wait=60"});
  EXPECT_EQ(status.Wait(), 0) << status.output() << status.errors();

  restart_primary();
  std::ranges::for_each(tables, push);
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  std::ranges::for_each(tables, push);
  for (const Client& client : clients) EXPECT_OK(client.Barrier());
  EXPECT_THAT(Must(tables[0].Pull<float>(IdList{0})), ElementsAre(pushes));

  while (clients.size() > 1) clients.pop_back();
  EXPECT_TRUE(Eventually([&] { return Client::Connect(fleet.config(), options).ok(); }));
}

TEST(AFullHouse, SurvivesAFailoverAtTheLimitOnDescriptors) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  for (const int id : {0, 1}) SetSoftLimit(fleet.server(id).pid(), RLIMIT_NOFILE, 96);
  ExpectAFullHouseToSurvive(fleet, "RLIMIT_NOFILE", [&] {
    fleet.Kill(0);
    fleet.Start(0);
  });
}

TEST(AFullHouse, SurvivesAFailoverWithLittleAddressSpace) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer maps memory of its own as it goes";
  TestFleet fleet({.partitions = 1, .copies = 2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  for (const int id : {0, 1}) LeaveAddressSpace(fleet.server(id).pid(), 512 << 20);
  ExpectAFullHouseToSurvive(fleet, "", [&] {
    fleet.Kill(0);
    fleet.Start(0);
  });
}

TEST(AFullHouse, HasMoreClientsThanThreadsAndSurvivesAFailover) {
  // The limit counts all of a user's threads, so each server runs as a user that has no others.
  const auto as_user = [](int id, const std::vector<std::string>& command) {
    const int user = 1'000'000 + 2 * getpid() + id;
    const unsigned threads = 56 + std::min(std::thread::hardware_concurrency(), 32U);
    std::vector<std::string> whole = {"/usr/bin/env",           "prlimit",
                                      Cat("--nproc=", threads), "setpriv",
                                      Cat("--reuid=", user),    "--pdeathsig=KILL"};
    whole.insert(whole.end(), command.begin(), command.end());
    return std::make_unique<Program>(whole);
  };
  if (as_user(0, {"true"})->Wait() != 0) GTEST_SKIP() << "it takes root to run as other users";
  const TestFleet fleet({.partitions = 1, .start = false, .copies = 2});
  const TempDir folder;
  const std::string ip_config = folder.Write("ip_config", fleet.config().ToString());
  std::filesystem::copy(Built("rowfleet"), folder.Path("rowfleet"));
  for (const char* name : {"", "ip_config", "rowfleet"}) {
    std::filesystem::permissions(folder.Path(name), std::filesystem::perms{0755});
  }
  const auto start = [&](int id) {
    return as_user(id, {folder.Path("rowfleet"), "server", "--ip-config", ip_config, "--copies=2",
                        Cat("--server-id=", id), "--threads=1",
                        "--coordinator=" + DefaultCoordinator(fleet.config()).ToString()});
  };
  std::unique_ptr<Program> primary = start(0);
  const std::unique_ptr<Program> backup = start(1);
  ExpectAFullHouseToSurvive(fleet, "", [&] {
    primary.reset();
    primary = start(0);
  });
  EXPECT_TRUE(backup->IsRunning()) << backup->errors();
}

void ExpectTablesToLeaveRoom(const TestFleet& fleet, int64_t rows, const std::string& limit_name) {
  const Client client = fleet.Connect();
  const auto create = [&](int number) {
    return client.CreateTable({.name = Cat("t", number), .shape = {rows}}).status();
  };
  int made = 0;
  absl::Status status;
  while (made < 100 && (status = create(made)).ok()) ++made;
  EXPECT_ERROR(status, kResourceExhausted, limit_name);
  ASSERT_GT(made, 2);
  EXPECT_EQ(Must(client.ListTables()).size(), made);

  const Client another = fleet.Connect();
  EXPECT_OK(Must(another.OpenTable("t0")).Push(IdList{0}, Floats{1}));
  for (int number = 0; number < made; ++number) EXPECT_OK(another.DeleteTable(Cat("t", number)));
  EXPECT_TRUE(Eventually([&] { return create(made).ok(); }));
}

TEST(TablesAtALimit, OnDescriptorsLeaveRoomForAClientToDeleteThem) {
  TestFleet fleet({.partitions = 1});
  SetSoftLimit(fleet.server(0).pid(), RLIMIT_NOFILE, 80);
  ExpectTablesToLeaveRoom(fleet, 1, "RLIMIT_NOFILE");
}

TEST(TablesAtALimit, OnAddressSpaceLeaveRoomForAClientToDeleteThem) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer maps memory of its own as it goes";
  TestFleet fleet({.partitions = 1});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  LeaveAddressSpace(fleet.server(0).pid(), 480 << 20);
  ExpectTablesToLeaveRoom(fleet, 8 << 20, "RLIMIT_AS");
}

TEST(IdleConnections, KeepNobodyFromAServerOrTheCoordinator) {
  TestFleet fleet({.partitions = 1, .copies = 2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  const Client client = fleet.Connect({.outage_timeout = kPatience});
  const Table table = Must(client.CreateTable({.name = "t", .shape = {1}}));
  std::vector<UniqueFd> crowd;
  for (const auto& [pid, address] :
       {std::pair(fleet.server(1).pid(), fleet.config().servers[1]),
        std::pair(fleet.coordinator().pid(), DefaultCoordinator(fleet.config()))}) {
    SetSoftLimit(pid, RLIMIT_NOFILE, 64);
    const sockaddr_in to{AF_INET, htons(address.port), {htonl(INADDR_LOOPBACK)}};
    for (int i = 0; i < 70; ++i) {
      const int fd = crowd.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
      ASSERT_EQ(connect(fd, reinterpret_cast<const sockaddr*>(&to), sizeof to), 0);
    }
  }
  EXPECT_OK(CheckHealth(DefaultCoordinator(fleet.config()), {}, kAliveCheck, After(kPatience)));
  EXPECT_OK(CheckHealth(fleet.config().servers[1], {}, kAliveCheck, After(kPatience)));
  fleet.Kill(0);
  EXPECT_OK(table.Push(IdList{0}, Floats{1}));
}

}  // namespace
}  // namespace rowfleet
