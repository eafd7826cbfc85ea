#include "cli/bench/crowd.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <numeric>
#include <thread>

#include "base/cgroup.h"
#include "base/status.h"
#include "base/system_memory.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

enum Phase { kConnecting, kBeforeKill, kAfterKill, kEnding };

// What the clients and the benchmark tell each other, in memory that they share.
struct Scoreboard {
  std::atomic<Phase> phase = kConnecting;
  std::atomic<int> pushing = 0;    // How many clients have made their first push.
  std::atomic<int> recovered = 0;  // And how many have made one that began after the kill.
  std::array<std::atomic<int64_t>, kEnding + 1> pushes = {};  // By the phase in which they ended.
  std::array<std::atomic<double>, kEnding + 1> longest_seconds = {};
};

// A row for each client, and a last one for all.
TableSpec CountersFor(const BenchFlags& flags) {
  return {.name = "counters",
          .dtype = DType::kInt64,
          .shape = {flags.clients + 1, flags.width},
          .push_handler = {"add"}};
}

absl::Status RunClient(const BenchFlags& flags, const FleetConfig& fleet, int rank,
                       Scoreboard& board) {
  RF_ASSIGN_OR_RETURN(const ClientOptions observer, flags.fleet.ForObserver());
  RF_ASSIGN_OR_RETURN(Client client, Client::Connect(fleet, {.job = "bench",
                                                             .rank = rank,
                                                             .world_size = flags.clients,
                                                             .token = observer.token,
                                                             .same_host = false,
                                                             .tls = observer.tls}));
  RF_ASSIGN_OR_RETURN(const Table table, client.CreateTable(CountersFor(flags), IfExists::kAttach));
  RF_RETURN_IF_ERROR(client.Barrier());
  const std::vector<int64_t> ids = {rank, flags.clients};
  const std::vector<int64_t> ones(ids.size() * flags.width, 1);
  int64_t pushes = 0;
  for (bool has_recovered = false; board.phase != kEnding;) {
    const bool is_after_kill = board.phase == kAfterKill;
    const Time start = Clock::now();
    RF_RETURN_IF_ERROR(table.Push(ids, ones));
    const double seconds = ToSeconds(Clock::now() - start);
    const Phase phase = board.phase;
    ++board.pushes[phase];
    std::atomic<double>& longest = board.longest_seconds[phase];
    for (double known = longest;
         known < seconds && !longest.compare_exchange_weak(known, seconds);) {
    }
    if (++pushes == 1) ++board.pushing;
    if (is_after_kill && !std::exchange(has_recovered, true)) ++board.recovered;
  }
  RF_RETURN_IF_ERROR(client.Barrier());
  RF_ASSIGN_OR_RETURN(const std::vector<int64_t> counts, table.Pull<int64_t>(ids));
  const int64_t all = std::accumulate(board.pushes.begin(), board.pushes.end(), int64_t{0});
  if (counts.front() == pushes && counts.back() == all) return client.Close();
  return DataLoss(pushes, " of ", all, " pushes counted as ", counts.front(), " of ",
                  counts.back());
}

// The clients' processes, and the servers' threads while they run.
class Crowd {
 public:
  explicit Crowd(const BenchFleet& fleet) : fleet_(fleet) {}

  absl::Status Add(const std::function<absl::Status()>& run) {
    RF_ASSIGN_OR_RETURN(Subprocess process, Subprocess::Fork([&] {
                          const absl::Status status = run();
                          if (!status.ok())
                            std::cerr << Cat("a client has failed: ", status.message(), "\n");
                          return status.ok() ? 0 : 1;
                        }));
    running_.push_back(std::move(process));
    return absl::OkStatus();
  }

  absl::Status WatchUntil(const std::function<bool()>& is_over) {
    for (const Time deadline = After(std::chrono::minutes(5)); !is_over();) {
      if (Clock::now() > deadline) return DeadlineExceeded("the clients are stuck");
      for (int id = 0; id < fleet_.config().size(); ++id) {
        const std::string status = ReadKernelFile(Cat("/proc/", fleet_.pid(id), "/status"));
        most_threads_ = std::max(most_threads_, NumberAfter(status, "Threads:").value_or(0));
      }
      bool has_failed = false;
      std::erase_if(running_, [&](Subprocess& process) {
        const std::optional<Subprocess::Exit> exit = process.WaitUntil({});
        has_failed |= exit && (exit->code != 0 || exit->signal != 0);
        return exit.has_value();
      });
      if (has_failed) return Aborted("a client has failed");
      std::this_thread::sleep_for(Duration(50));
    }
    return absl::OkStatus();
  }

  bool has_ended() const { return running_.empty(); }
  uint64_t most_threads() const { return most_threads_; }

 private:
  const BenchFleet& fleet_;
  std::vector<Subprocess> running_;
  uint64_t most_threads_ = 0;
};

}  // namespace

absl::StatusOr<BenchReport> MeasureCrowd(const BenchFlags& flags) {
  constexpr uint64_t kClientBytes = 6 << 20;
  RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(flags.clients * kClientBytes), "the benchmark"));
  void* const memory =
      mmap(nullptr, sizeof(Scoreboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return ErrnoError("cannot share memory with the clients");
  Scoreboard& board = *new (memory) Scoreboard;
  RF_ASSIGN_OR_RETURN(const BenchFleet fleet,
                      BenchFleet::Start(1, 2, flags.fleet, {"--rebalance-after=0"}));
  Crowd crowd(fleet);
  for (int rank = 0; rank < flags.clients; ++rank)
    RF_RETURN_IF_ERROR(crowd.Add([&] { return RunClient(flags, fleet.config(), rank, board); }));
  RF_RETURN_IF_ERROR(crowd.WatchUntil([&] { return board.pushing == flags.clients; }));
  RF_ASSIGN_OR_RETURN(const v1::ServerInfo first, fleet.AwaitCopies(0, 2));

  const Time began = Clock::now();
  board.phase = kBeforeKill;
  RF_RETURN_IF_ERROR(
      crowd.WatchUntil([&] { return ToSeconds(Clock::now() - began) > flags.seconds; }));
  const double seconds_before = ToSeconds(Clock::now() - began);
  fleet.Signal(first.state() == v1::ServerInfo::STATE_SERVING ? 0 : 1, SIGKILL);
  board.phase = kAfterKill;
  RF_RETURN_IF_ERROR(crowd.WatchUntil([&] { return board.recovered == flags.clients; }));
  board.phase = kEnding;
  RF_RETURN_IF_ERROR(crowd.WatchUntil([&] { return crowd.has_ended(); }));

  BenchReport report{1, flags.clients + 1, static_cast<size_t>(flags.width)};
  report.crowd = {flags.clients, static_cast<double>(board.pushes[kBeforeKill]) / seconds_before,
                  board.longest_seconds[kBeforeKill], board.longest_seconds[kAfterKill],
                  crowd.most_threads()};
  return report;
}

}  // namespace rowfleet
