#include <algorithm>
#include <future>
#include <iostream>
#include <thread>

#include "base/ids.h"
#include "cli/commands.h"
#include "cli/fleet_snapshot.h"
#include "net/rpc/fleet_channels.h"

namespace rowfleet {
namespace {

bool IsKeyedIn(const FleetSnapshot& snapshot, const std::string& name) {
  if (!snapshot.tables.ok()) return false;
  const auto& tables = snapshot.tables->tables();
  return std::any_of(tables.begin(), tables.end(), [&](const v1::Table& table) {
    return table.spec().name() == name && table.spec().has_keyed();
  });
}

std::string NameOfRange(const v1::Checksums::Range& range, const FleetSnapshot& snapshot) {
  if (range.table().empty()) return "the catalogue, the dedup table, the steps or the members";
  return Cat("table ", Quote(range.table()), ", in this partition's ",
             IsKeyedIn(snapshot, range.table()) ? "slots" : "rows", " [", range.first_row(), ", ",
             range.first_row() + range.rows(), ")");
}

absl::Status Compare(const v1::Checksums& primary, const v1::Checksums& backup,
                     const FleetSnapshot& snapshot) {
  for (int i = 0; i < std::min(primary.ranges_size(), backup.ranges_size()); ++i) {
    if (primary.ranges(i).sum() != backup.ranges(i).sum()) {
      return DataLoss("differs from the primary in ", NameOfRange(primary.ranges(i), snapshot));
    }
  }
  if (primary.ranges_size() == backup.ranges_size()) return absl::OkStatus();
  return DataLoss("has other tables than the primary");
}

// Compares the partition's copies, and returns a line that says how much was found equal.
absl::StatusOr<std::string> VerifyPartition(const FleetSnapshot& snapshot, int partition,
                                            const Credentials& credentials) {
  const v1::ServerInfo* primary = snapshot.PrimaryOf(partition);
  if (primary == nullptr) return Unavailable("it has no primary");
  FleetChannels peers(snapshot.fleet, credentials);
  v1::VerifyRequest request;
  request.set_generation(primary->generation());
  request.set_run(RandomId());
  const auto ask = [&](int server) {
    return peers.Ask({server}, methods::kVerify, {request}, {After(kLongestChange)})[0];
  };
  RF_ASSIGN_OR_RETURN(const v1::Checksums sums, ask(primary->server_id()));
  request.set_collect(true);
  absl::Status absence;
  for (int copy = 0; copy < snapshot.fleet.copies; ++copy) {
    const int server = snapshot.fleet.ServerOf(partition, copy);
    if (!snapshot.IsInSync(server)) {
      absence.Update(Unavailable("server ", server, " has no in-sync copy to compare"));
    } else if (server != primary->server_id()) {
      RF_ASSIGN_OR_RETURN(const v1::Checksums theirs, ask(server));
      const absl::Status status = Compare(sums, theirs, snapshot);
      if (!status.ok()) return DataLoss("server ", server, " ", status.message());
    }
  }
  RF_RETURN_IF_ERROR(absence);
  uint64_t bytes = 0;
  for (const v1::Checksums::Range& range : sums.ranges()) bytes += range.bytes();
  return Cat(snapshot.fleet.copies, " copies of ", FormatBytes(bytes), " are equal");
}

// The primary's term, and which of the partition's servers are in sync.
std::pair<uint64_t, std::vector<bool>> ViewIn(const FleetSnapshot& snapshot, int partition) {
  std::vector<bool> in_sync(snapshot.fleet.copies);
  for (int copy = 0; copy < snapshot.fleet.copies; ++copy)
    in_sync[copy] = snapshot.IsInSync(snapshot.fleet.ServerOf(partition, copy));
  const v1::ServerInfo* primary = snapshot.PrimaryOf(partition);
  return {primary == nullptr ? 0 : primary->reign(), in_sync};
}

// A handover ends a run, so the run is made again if the view has changed.
absl::StatusOr<std::string> VerifyThroughHandovers(FleetSnapshot snapshot, int partition,
                                                   const Credentials& credentials) {
  constexpr int kMostRuns = 3;
  constexpr Duration kHandover(200);
  for (int run = 1;; ++run) {
    absl::StatusOr<std::string> result = VerifyPartition(snapshot, partition, credentials);
    if (!absl::IsUnavailable(result.status()) || run == kMostRuns) return result;
    std::this_thread::sleep_for(kHandover);
    const auto before = ViewIn(snapshot, partition);
    snapshot = FleetSnapshot::Take(snapshot.fleet, credentials);
    if (ViewIn(snapshot, partition) == before) return result;
  }
}

}  // namespace

absl::Status RunVerify(const VerifyFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Credentials credentials, flags.fleet.ResolvedCredentials());
  RF_ASSIGN_OR_RETURN(const FleetConfig machines, flags.fleet.Machines());
  const FleetSnapshot snapshot = FleetSnapshot::Take(machines, credentials);
  RF_RETURN_IF_ERROR(snapshot.CheckAnswered());
  if (snapshot.fleet.copies == 1) {
    std::cout << "the fleet has one copy, so there is nothing to compare\n";
    return absl::OkStatus();
  }
  std::vector<std::future<absl::StatusOr<std::string>>> runs(snapshot.fleet.partitions());
  for (int partition = 0; partition < std::ssize(runs); ++partition) {
    runs[partition] = std::async(std::launch::async, VerifyThroughHandovers, snapshot, partition,
                                 std::cref(credentials));
  }
  int failures = 0;
  for (int partition = 0; partition < std::ssize(runs); ++partition) {
    const absl::StatusOr<std::string> result = runs[partition].get();
    failures += result.ok() ? 0 : 1;
    std::cout << "partition " << partition << ": " << result.value_or(MessageOf(result.status()))
              << '\n';
  }
  if (failures == 0) return absl::OkStatus();
  return FailedPrecondition(failures, " of ", runs.size(), " partitions did not pass");
}

}  // namespace rowfleet
