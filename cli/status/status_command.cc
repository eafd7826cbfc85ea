#include <unistd.h>

#include <iostream>
#include <thread>

#include "base/status.h"
#include "base/time.h"
#include "cli/commands.h"
#include "cli/seconds.h"
#include "cli/status/activity.h"
#include "cli/status/report.h"

namespace rowfleet {
namespace {

absl::Status ReportOnce(const StatusFlags& flags, const Credentials& credentials) {
  const Duration wait = FromSeconds(flags.wait_seconds);
  const Time deadline = After(wait);
  absl::StatusOr<FleetConfig> fleet;
  FleetSnapshot snapshot;
  while (true) {
    // The ip_config is read each time, because `up --partitions` may be about to write it.
    fleet = flags.fleet.Machines();
    if (fleet.ok()) snapshot = FleetSnapshot::Take(*fleet, credentials);
    const bool may_change = fleet.ok() ? !snapshot.IsWhole() : absl::IsNotFound(fleet.status());
    if (!may_change || Clock::now() >= deadline) break;
    std::this_thread::sleep_for(Duration(50));
  }
  RF_RETURN_IF_ERROR(fleet.status());

  const Activity activity = Activity::Take(snapshot, credentials);
  RF_ASSIGN_OR_RETURN(Json report, DescribeFleet(snapshot, activity));
  report["barriers"] = activity.Barriers();
  report["checkpoints"] = activity.Checkpoints();
  if (flags.json) {
    PrintJson(report);
  } else {
    std::cout << FormatReport(report, snapshot);
  }

  RF_RETURN_IF_ERROR(snapshot.CheckAnswered());
  if (wait > Duration(0) && !snapshot.IsWhole()) {
    return DeadlineExceeded("the fleet was not whole after ", FormatDuration(wait));
  }
  return absl::OkStatus();
}

// Prints reports periodically, even while the fleet is down. Stops early if the output is closed.
absl::Status WatchFleet(const StatusFlags& flags, const Credentials& credentials) {
  RF_ASSIGN_OR_RETURN(const FleetConfig machines, flags.fleet.Machines());
  const char* const between = isatty(STDOUT_FILENO) == 1 ? "\x1b[H\x1b[2J" : "\n";
  FleetSnapshot snapshot = FleetSnapshot::Take(machines, credentials);
  if (const absl::Status heard = snapshot.CheckAnswered(); absl::IsUnauthenticated(heard))
    return heard;
  Activity earlier = Activity::Take(snapshot, credentials);
  for (int64_t reports = 0; std::cout && (flags.count == 0 || reports < flags.count); ++reports) {
    std::this_thread::sleep_until(earlier.time +
                                  std::chrono::duration<double>(flags.interval_seconds));
    snapshot = FleetSnapshot::Take(snapshot.fleet, credentials);
    Activity now = Activity::Take(snapshot, credentials);
    RF_ASSIGN_OR_RETURN(Json report, DescribeFleet(snapshot, now));
    report["traffic"] = now.TrafficSince(earlier);
    report["barriers"] = now.Barriers();
    report["checkpoints"] = now.Checkpoints();
    if (flags.json) {
      PrintJsonLine(report);
    } else {
      std::cout << between << FormatReport(report, snapshot);
    }
    std::cout.flush();
    earlier = std::move(now);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunStatus(const StatusFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Credentials credentials, flags.fleet.ResolvedCredentials());
  return (flags.watch ? WatchFleet : ReportOnce)(flags, credentials);
}

}  // namespace rowfleet
