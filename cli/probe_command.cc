#include <iostream>

#include "base/text_file.h"
#include "base/thread_pool.h"
#include "cli/commands.h"
#include "cli/fleet_snapshot.h"
#include "cli/progress_line.h"
#include "cli/seconds.h"
#include "net/rpc/fleet_channels.h"
#include "net/services/link_probe.h"
#include "rowfleet/network.h"

namespace rowfleet {
namespace {

using MachinePairs = std::vector<std::pair<int, int>>;

// A round-robin schedule: rounds 0 to machines - 1 cover every pair once, and no machine appears
// twice in a round.
MachinePairs PairsOfRound(int machines, int round) {
  MachinePairs pairs;
  for (int a = 0; a < machines; ++a) {
    if (const int b = (machines + round - a) % machines; a < b) pairs.emplace_back(a, b);
  }
  return pairs;
}

// Picks, for each machine, one server that has answered.
absl::StatusOr<std::vector<int>> ChooseServers(const FleetSnapshot& snapshot) {
  const int copies = snapshot.fleet.copies;
  std::vector<int> servers;
  for (int first = 0; first < snapshot.fleet.size(); first += copies) {
    int server = first;
    while (server < first + copies && !snapshot.servers[server].ok()) ++server;
    if (server == first + copies) return snapshot.servers[first].status();
    servers.push_back(server);
  }
  return servers;
}

double ToFourDigits(double value) {
  return ParseNumber(absl::StrFormat("%.4g", value)).value_or(0);
}

}  // namespace

absl::Status RunProbe(const ProbeFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Credentials credentials, flags.fleet.ResolvedCredentials());
  RF_ASSIGN_OR_RETURN(const FleetConfig machines, flags.fleet.Machines());
  const int size = machines.partitions();
  if (size > kMaxDevices)
    return InvalidArgument("a network has at most ", kMaxDevices, " machines");
  const FleetSnapshot snapshot = FleetSnapshot::Take(machines, credentials);
  RF_ASSIGN_OR_RETURN(const std::vector<int> servers, ChooseServers(snapshot));
  Network network(size);
  for (int machine = 0; machine < size; ++machine) {
    const Address& address = snapshot.fleet.servers[snapshot.fleet.ServerOf(machine, 0)];
    network.device_names.push_back(address.ToString());
    network.regions.push_back(address.host);
  }

  const Duration span = FromSeconds(flags.seconds);
  const auto measure = [&](int from, int to) {
    v1::MeasureRequest request;
    request.set_server_id(servers[to]);
    request.set_milliseconds(span.count());
    FleetChannels peers(snapshot.fleet, credentials);
    RF_ASSIGN_OR_RETURN(const v1::Measurement link,
                        peers.Ask({servers[from]}, kMeasure, {request},
                                  {After(ProbeTimeout(span) + kDirectiveTimeout)})[0]);
    network.link(from, to) = {ToFourDigits(link.delay_ms()), ToFourDigits(link.bandwidth_gbps())};
    return absl::OkStatus();
  };
  ThreadPool pool(std::clamp(size / 2, 1, flags.pairs_at_once > 0 ? flags.pairs_at_once : 256));
  std::optional<ProgressLine> progress(std::in_place);
  for (int round = 0; round < size; ++round) {
    progress->Set(Cat("measuring ", size * (size - 1), " links"), 1.0 * round / size);
    const MachinePairs pairs = PairsOfRound(size, round);
    std::vector<absl::Status> results(pairs.size());
    pool.Run(static_cast<int>(pairs.size()), [&](int i) {
      results[i] = measure(pairs[i].first, pairs[i].second);
      if (results[i].ok()) results[i] = measure(pairs[i].second, pairs[i].first);
    });
    for (const absl::Status& result : results) RF_RETURN_IF_ERROR(result);
  }
  progress.reset();

  const absl::Status written =
      flags.out.empty() ? absl::OkStatus() : WriteFile(flags.out, network.ToJson());
  // The result is also printed if the file could not be written, so that it is not lost.
  if (flags.out.empty() || !written.ok()) std::cout << network.ToJson();
  return written;
}

}  // namespace rowfleet
