// Measures how one server's throughput grows with its cores. Half of this host's cores run one
// client each, over loopback, and the server is confined to 1, 2, 4... of the other half.
//
//   server_scaling [DEVICE]   where the tables live: cpu, which is the default, or cuda:N
#include <sched.h>

#include <cstdio>
#include <future>
#include <random>

#include "base/status.h"
#include "base/subprocess.h"
#include "net/host/host.h"
#include "rowfleet/client.h"
#include "rowfleet/server.h"

namespace rowfleet {
namespace {

constexpr int64_t kTableRows = 1'000'000;
constexpr int64_t kWidth = 128;
constexpr Duration kWarmUp(200);
constexpr Duration kMeasured(1000);

struct Workload {
  const char* name;
  const char* push_handler;  // Null for pulls.
  size_t rows;               // In each call.
  bool table_per_client = false;
};

constexpr Workload kWorkloads[] = {{"pull of 16,384 rows", nullptr, 16'384},
                                   {"add of 16,384 rows", "add", 16'384},
                                   {"the same, a table each", "add", 16'384, true},
                                   {"adam of 16,384 rows", "adam", 16'384},
                                   {"pull of 1 row", nullptr, 1},
                                   {"add of 1 row", "add", 1}};

std::vector<int> AllowedCores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

// Confines this thread, and the threads that it starts from now on.
absl::Status ConfineTo(std::span<const int> cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  return sched_setaffinity(0, sizeof set, &set) == 0 ? absl::OkStatus()
                                                     : ErrnoError("cannot choose the cores");
}

int ExitCode(const absl::Status& status) {
  if (!status.ok()) std::fprintf(stderr, "%s\n", MessageOf(status).c_str());
  return status.ok() ? 0 : 1;
}

struct ConfinedServer {
  size_t cores;
  LoopbackFleet ports;
  Subprocess process;
};

absl::StatusOr<ConfinedServer> StartServer(std::span<const int> cores, const std::string& device) {
  RF_ASSIGN_OR_RETURN(LoopbackFleet ports, LoopbackFleet::Reserve(1));
  const auto serve = [&]() -> absl::Status {
    RF_RETURN_IF_ERROR(ConfineTo(cores));
    RF_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                        Server::Start({.fleet = ports.config, .device = device}));
    return server->Wait();
  };
  RF_ASSIGN_OR_RETURN(Subprocess process, Subprocess::Fork([&] { return ExitCode(serve()); }));
  return ConfinedServer{cores.size(), std::move(ports), std::move(process)};
}

// Calls without pause until `end`, and counts the rows of the calls that finish after `begin`.
absl::StatusOr<size_t> CallUntil(const Table& table, const Workload& workload, uint64_t seed,
                                 Time begin, Time end) {
  std::mt19937_64 random(seed);
  std::vector<int64_t> ids(workload.rows);
  std::vector<float> values(workload.rows * kWidth);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  for (size_t rows = 0;;) {
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % table.rows());
    RF_RETURN_IF_ERROR(workload.push_handler == nullptr ? table.Pull(ids, values)
                                                        : table.Push(ids, values));
    const Time now = Clock::now();
    if (now >= end) return rows;
    if (now >= begin) rows += ids.size();
  }
}

absl::StatusOr<double> RowsPerSecond(const std::vector<Client>& clients, const Workload& workload) {
  const int64_t count = workload.table_per_client ? std::ssize(clients) : 1;
  for (int64_t i = 0; i < count; ++i) {
    TableSpec spec{.name = Cat("table", i), .shape = {kTableRows / count, kWidth}};
    if (workload.push_handler != nullptr) spec.push_handler = {workload.push_handler};
    RF_RETURN_IF_ERROR(clients[0].CreateTable(spec).status());
  }
  const Time begin = After(kWarmUp);
  std::vector<std::future<absl::StatusOr<size_t>>> callers;
  for (int64_t i = 0; i < std::ssize(clients); ++i) {
    RF_ASSIGN_OR_RETURN(const Table table, clients[i].OpenTable(Cat("table", i % count)));
    callers.push_back(
        std::async(std::launch::async, CallUntil, table, workload, i, begin, begin + kMeasured));
  }
  size_t rows = 0;
  for (auto& caller : callers) {
    RF_ASSIGN_OR_RETURN(const size_t more, caller.get());
    rows += more;
  }
  for (int64_t i = 0; i < count; ++i) RF_RETURN_IF_ERROR(clients[0].DeleteTable(Cat("table", i)));
  return static_cast<double>(rows) / ToSeconds(kMeasured);
}

absl::Status Main(std::span<char*> arguments) {
  if (arguments.size() > 1) return InvalidArgument("usage: server_scaling [DEVICE]");
  const std::string device = arguments.empty() ? "cpu" : arguments[0];
  const std::vector<int> cores = AllowedCores();
  const size_t half = cores.size() / 2;
  if (half == 0) return FailedPrecondition("the benchmark needs 2 cores or more");

  // All servers are forked before this process has a second thread.
  std::vector<ConfinedServer> servers;
  for (size_t count = 1; count <= half; count *= 2) {
    RF_ASSIGN_OR_RETURN(ConfinedServer server, StartServer(std::span(cores).first(count), device));
    servers.push_back(std::move(server));
  }
  RF_RETURN_IF_ERROR(ConfineTo(std::span(cores).last(half)));
  std::vector<std::vector<Client>> clients(servers.size());
  for (size_t i = 0; i < servers.size() * half; ++i) {
    RF_ASSIGN_OR_RETURN(Client client, Client::Connect(servers[i / half].ports.config,
                                                       {.observer = true, .same_host = false}));
    clients[i / half].push_back(std::move(client));
  }

  std::printf("Thousands of rows per second, from %zu clients, of %ld x %ld float32 on %s\n\n",
              half, kTableRows, kWidth, device.c_str());
  std::printf("%-24s", "the server's cores");
  for (const ConfinedServer& server : servers) std::printf("%9zu", server.cores);
  std::puts("  last / first");
  for (const Workload& workload : kWorkloads) {
    std::vector<double> rates;
    for (const std::vector<Client>& of_one_server : clients) {
      RF_ASSIGN_OR_RETURN(rates.emplace_back(), RowsPerSecond(of_one_server, workload));
    }
    std::printf("%-24s", workload.name);
    for (const double rate : rates) std::printf("%9.1f", rate / 1e3);
    std::printf("%14.2f\n", rates.back() / rates.front());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  return rowfleet::ExitCode(rowfleet::Main({argv + 1, argv + argc}));
}
