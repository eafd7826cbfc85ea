#include <cmath>
#include <iostream>

#include "base/ids.h"
#include "base/status.h"
#include "base/system_memory.h"
#include "cli/bench/backups.h"
#include "cli/bench/crowd.h"
#include "cli/bench/floors.h"
#include "cli/bench/report.h"
#include "cli/commands.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

// What the benchmark times: one table over the network and through shared memory, and the floors.
struct BenchTargets {
  Table network;
  std::optional<Table> same_host;  // Set if partition 0 is on this host.
  SocketFloor& socket;
  const MemoryFloor& memory;
};

absl::StatusOr<std::vector<BenchReport::Line>> CompareWithFloors(const BenchTargets& all,
                                                                 double seconds) {
  const size_t width = all.network.row_elements();
  std::vector<float> buffer(kBenchSizes.back() * width, 1.0F);
  const auto rows_for = [&](Ids ids) { return std::span(buffer).first(ids.size() * width); };
  struct Comparison {
    BenchReport::Line line;
    InterleavedTimer::TimedCall product;
    InterleavedTimer::TimedCall floor;
  };
  std::vector<Comparison> comparisons = {
      {{"pull", "network", 0, "socket"},
       [&](Ids ids) { return all.network.Pull(ids, rows_for(ids)); },
       [&](Ids ids) { return all.socket.Pull(ids, buffer.data()); }},
      {{"push", "network", 0, "socket"},
       [&](Ids ids) { return all.network.Push(ids, rows_for(ids)); },
       [&](Ids ids) { return all.socket.Add(ids, buffer.data()); }}};
  if (all.same_host) {
    comparisons.push_back({{"pull", "same-host", 0, "memory"},
                           [&](Ids ids) { return all.same_host->Pull(ids, rows_for(ids)); },
                           [&](Ids ids) {
                             all.memory.Gather(ids, buffer.data());
                             return absl::OkStatus();
                           }});
    comparisons.push_back({{"push", "same-host", 0, "network"},
                           [&](Ids ids) { return all.same_host->Push(ids, rows_for(ids)); },
                           comparisons[1].product});
  }
  InterleavedTimer timer(all.network.policy().RowsIn(0), seconds);
  std::vector<BenchReport::Line> lines;
  for (const Comparison& comparison : comparisons) {
    for (const size_t rows : kBenchSizes) {
      BenchReport::Line& line = lines.emplace_back(comparison.line);
      line.rows = rows;
      RF_ASSIGN_OR_RETURN(line.times, timer.Run(rows, comparison.product, comparison.floor));
    }
  }
  return lines;
}

absl::StatusOr<BenchReport> Measure(const BenchFlags& flags, const FleetConfig& fleet,
                                    SocketFloor& socket, const std::optional<BenchFleet>& own) {
  RF_ASSIGN_OR_RETURN(ClientOptions options, flags.fleet.ForObserver());
  RF_ASSIGN_OR_RETURN(const Client mapping, Client::Connect(fleet, options));
  options.same_host = false;
  RF_ASSIGN_OR_RETURN(const Client remote, Client::Connect(fleet, options));
  const std::string name = Cat("rowfleet-bench-", absl::Hex(RandomId()));
  RF_ASSIGN_OR_RETURN(const Table table, remote.CreateTable({.name = name,
                                                             .shape = {flags.rows, flags.width},
                                                             .initializer = Uniform{0, 1},
                                                             .push_handler = {"add"}}));
  const auto run = [&]() -> absl::StatusOr<BenchReport> {
    const MemoryFloor memory(table.policy().RowsIn(0), flags.width);
    BenchTargets contenders{table, std::nullopt, socket, memory};
    if (ThisHost().IsNamed(fleet.servers[0].host)) {
      RF_ASSIGN_OR_RETURN(contenders.same_host, mapping.OpenTable(name));
    }
    BenchReport report{fleet.partitions(), flags.rows, table.row_elements()};
    RF_ASSIGN_OR_RETURN(report.lines, CompareWithFloors(contenders, flags.seconds));
    if (own) {
      RF_ASSIGN_OR_RETURN(report.servers,
                          own->MeasureCosts(Duration(std::llround(flags.seconds * 2000) + 1)));
    }
    return report;
  };
  absl::StatusOr<BenchReport> report = run();
  const absl::Status deleted = remote.DeleteTable(name);
  return report.ok() && !deleted.ok() ? deleted : report;
}

absl::StatusOr<BenchReport> MeasureBesideFloors(const BenchFlags& flags) {
  FleetConfig fleet;
  if (flags.fleet.names_a_fleet()) {
    RF_ASSIGN_OR_RETURN(fleet, flags.fleet.Machines());
  }
  const int partitions = fleet.servers.empty() ? flags.partitions : fleet.partitions();
  RF_ASSIGN_OR_RETURN(const Policy policy, Policy::Range(flags.rows, partitions));
  const uint64_t rows_held =
      2 * policy.RowsIn(0) + kBenchSizes.back() + (fleet.servers.empty() ? flags.rows : 0);
  RF_RETURN_IF_ERROR(
      Annotate(CheckSpareMemory(rows_held * flags.width * sizeof(float)), "the benchmark"));
  RF_ASSIGN_OR_RETURN(SocketFloor socket, SocketFloor::Start(policy.RowsIn(0), flags.width));
  std::optional<BenchFleet> own;
  if (fleet.servers.empty()) {
    RF_ASSIGN_OR_RETURN(own, BenchFleet::Start(partitions, 1, flags.fleet));
    fleet = own->config();
  }
  return Measure(flags, fleet, socket, own);
}

}  // namespace

absl::Status RunBench(const BenchFlags& flags) {
  auto* measure = flags.backups ? MeasureBackups : MeasureBesideFloors;
  if (flags.clients > 0) measure = MeasureCrowd;
  RF_ASSIGN_OR_RETURN(const BenchReport report, measure(flags));
  std::cout << (flags.json ? report.ToJson() : report.ToText());
  return absl::OkStatus();
}

}  // namespace rowfleet
