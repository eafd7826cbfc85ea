#include "cli/bench/backups.h"

#include <csignal>
#include <random>

#include "base/status.h"
#include "base/system_memory.h"
#include "cli/bench/floors.h"
#include "cli/bench/saves.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

// A fleet of one partition, with one table. Its primary moves only when the benchmark makes it.
struct BenchSetup {
  static absl::StatusOr<BenchSetup> Start(const BenchFlags& flags, int copies) {
    RF_ASSIGN_OR_RETURN(BenchFleet fleet,
                        BenchFleet::Start(1, copies, flags.fleet, {"--rebalance-after=0"}));
    RF_ASSIGN_OR_RETURN(ClientOptions options, flags.fleet.ForObserver());
    RF_ASSIGN_OR_RETURN(Client mapping, Client::Connect(fleet.config(), options));
    options.same_host = false;
    RF_ASSIGN_OR_RETURN(Client remote, Client::Connect(fleet.config(), options));
    RF_ASSIGN_OR_RETURN(Table network, remote.CreateTable({.name = "bench",
                                                           .shape = {flags.rows, flags.width},
                                                           .initializer = Uniform{0, 1},
                                                           .push_handler = {"add"}}));
    RF_ASSIGN_OR_RETURN(Table same_host, mapping.OpenTable("bench"));
    return BenchSetup{std::move(fleet), std::move(remote), std::move(mapping), std::move(network),
                      std::move(same_host)};
  }

  absl::StatusOr<int> FindPrimary() const {
    RF_RETURN_IF_ERROR(fleet.AwaitCopies(1, 2).status());
    RF_ASSIGN_OR_RETURN(const v1::ServerInfo first, fleet.AwaitCopies(0, 2));
    return first.state() == v1::ServerInfo::STATE_SERVING ? 0 : 1;
  }

  BenchFleet fleet;
  Client remote;
  Client mapping;
  Table network;
  Table same_host;
};

absl::StatusOr<std::vector<BenchReport::Line>> CompareCopies(const BenchSetup& two,
                                                             const BenchFlags& flags) {
  RF_ASSIGN_OR_RETURN(const BenchSetup one, BenchSetup::Start(flags, 1));
  std::vector<float> buffer(kBenchSizes.back() * flags.width, 1.0F);
  InterleavedTimer timer(flags.rows, flags.seconds);
  std::vector<BenchReport::Line> lines;
  for (const BenchReport::Line& comparison : std::vector<BenchReport::Line>{
           {"pull", "network"}, {"push", "network"}, {"pull", "same-host"}}) {
    const auto call = [&](const BenchSetup& setup) {
      return [&](Ids ids) {
        const Table& table = comparison.path == "network" ? setup.network : setup.same_host;
        const std::span<float> rows = std::span(buffer).first(ids.size() * flags.width);
        return comparison.operation == "pull" ? table.Pull(ids, rows) : table.Push(ids, rows);
      };
    };
    for (const size_t rows : kBenchSizes) {
      RF_ASSIGN_OR_RETURN(const InterleavedTimer::Result times,
                          timer.Run(rows, call(two), call(one)));
      lines.push_back({comparison.operation, comparison.path, rows, "one copy", times});
    }
  }
  return lines;
}

// Sends `signal` to the server `victim` in the middle of a run of pushes and pulls on both paths.
// Returns the seconds that the slowest round took.
absl::StatusOr<double> TimePause(const BenchSetup& setup, int victim, int signal) {
  constexpr int kRoundsAround = 100;
  std::mt19937_64 random(victim);
  std::vector<int64_t> ids(1024);
  std::vector<float> rows(ids.size() * setup.network.row_elements());
  double longest = 0;
  for (int round = -kRoundsAround; round < kRoundsAround; ++round) {
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % setup.network.rows());
    const Time start = Clock::now();
    if (round == 0) setup.fleet.Signal(victim, signal);
    RF_RETURN_IF_ERROR(setup.network.Push(ids, rows));
    RF_RETURN_IF_ERROR(setup.network.Pull(ids, rows));
    RF_RETURN_IF_ERROR(setup.same_host.Pull(ids, rows));
    longest = std::max(longest, ToSeconds(Clock::now() - start));
  }
  return longest;
}

absl::StatusOr<BenchReport> MeasureCopiesAndFaults(const BenchFlags& flags, size_t bytes) {
  RF_ASSIGN_OR_RETURN(BenchSetup setup, BenchSetup::Start(flags, 2));
  BenchReport report{1, flags.rows, static_cast<size_t>(flags.width)};
  RF_ASSIGN_OR_RETURN(report.lines, CompareCopies(setup, flags));

  std::vector<double> rejoins;
  std::vector<double> copies;
  for (const auto& [signal, name] :
       {std::pair(SIGKILL, "SIGKILL"), {SIGTERM, "SIGTERM"}, {SIGSTOP, "SIGSTOP"}}) {
    for (const bool hits_primary : {true, false}) {
      RF_ASSIGN_OR_RETURN(const int primary, setup.FindPrimary());
      const int victim = hits_primary ? primary : 1 - primary;
      RF_ASSIGN_OR_RETURN(const double pause, TimePause(setup, victim, signal));
      report.pauses.push_back({name, hits_primary ? "primary" : "backup", pause});

      setup.fleet.Kill(victim);
      RF_ASSIGN_OR_RETURN(copies.emplace_back(), TimeBareCopy(bytes));
      const Time start = Clock::now();
      RF_RETURN_IF_ERROR(setup.fleet.Launch(victim));
      RF_RETURN_IF_ERROR(setup.fleet.AwaitCopies(1 - victim, 2).status());
      rejoins.push_back(ToSeconds(Clock::now() - start));
    }
  }
  report.lines.push_back({"rejoin",
                          "network",
                          static_cast<size_t>(flags.rows),
                          "socket",
                          {Median(rejoins), Median(copies)}});
  return report;
}

}  // namespace

absl::StatusOr<BenchReport> MeasureBackups(const BenchFlags& flags) {
  const size_t bytes = flags.rows * flags.width * sizeof(float);
  RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(4 * bytes), "the benchmark"));
  RF_ASSIGN_OR_RETURN(BenchReport report, MeasureCopiesAndFaults(flags, bytes));
  RF_ASSIGN_OR_RETURN(report.save, MeasureSave(flags, 2 * flags.rows));
  return report;
}

}  // namespace rowfleet
