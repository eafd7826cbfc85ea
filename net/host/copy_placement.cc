#include "net/host/copy_placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string_view>

#include "absl/strings/str_join.h"
#include "base/text.h"

namespace rowfleet {
namespace {

const std::string& HostOfLine(const FleetConfig& fleet, int line) {
  return fleet.servers[static_cast<size_t>(line) * fleet.copies].host;
}

// For each partition, the number of hosts that its copies are on.
std::vector<int> CountHosts(const FleetConfig& fleet) {
  std::vector<std::set<std::string_view>> hosts(fleet.partitions());
  for (int id = 0; id < fleet.size(); ++id) {
    hosts[fleet.PartitionOf(id)].insert(fleet.servers[id].host);
  }
  std::vector<int> counts(hosts.size());
  for (size_t i = 0; i < hosts.size(); ++i) counts[i] = static_cast<int>(hosts[i].size());
  return counts;
}

// The lines are put in a ring with each host's together, and a partition's copies at even steps
// around it. A host with n of the M lines then has n * K / M copies of each partition, rounded up
// or down. The hosts with few lines are together too, so each partition gets its share of them.
std::vector<int> EvenPlacement(const FleetConfig& fleet) {
  const int lines = fleet.partitions();
  std::map<std::string_view, int> sizes;
  for (int line = 0; line < lines; ++line) ++sizes[HostOfLine(fleet, line)];
  std::vector<int> ring(lines);
  std::iota(ring.begin(), ring.end(), 0);
  std::ranges::stable_sort(ring, {}, [&](int line) {
    const std::string_view host = HostOfLine(fleet, line);
    return std::pair(sizes.at(host), host);
  });
  std::vector<int> placement(fleet.size());
  for (int at = 0; at < lines; ++at) {
    for (int copy = 0; copy < fleet.copies; ++copy) {
      const int line = ring[(at + copy * lines / fleet.copies) % lines];
      placement[line * fleet.copies + copy] = ring[at];
    }
  }
  return placement;
}

}  // namespace

FleetConfig SpreadCopies(FleetConfig fleet) {
  fleet.placement.clear();
  if (fleet.copies == 1) return fleet;
  FleetConfig spread = fleet;
  spread.placement = EvenPlacement(fleet);
  const auto merit = [](const FleetConfig& placed) {
    const std::vector<int> hosts = CountHosts(placed);
    return std::pair(std::ranges::min(hosts), std::accumulate(hosts.begin(), hosts.end(), 0));
  };
  return merit(spread) > merit(fleet) ? spread : fleet;
}

int RotatedIdOf(const FleetConfig& fleet, int server) {
  const int copy = server % fleet.copies;
  return (fleet.PartitionOf(server) + copy) % fleet.partitions() * fleet.copies + copy;
}

std::vector<int> LinesOnDifferentHosts(const FleetConfig& fleet, int count) {
  std::map<std::string_view, int> seen;
  std::vector<int> earlier_on_host(fleet.partitions());
  std::vector<int> lines(fleet.partitions());
  for (int line = 0; line < fleet.partitions(); ++line) {
    earlier_on_host[line] = seen[HostOfLine(fleet, line)]++;
    lines[line] = line;
  }
  std::ranges::stable_sort(lines, {}, [&](int line) { return earlier_on_host[line]; });
  lines.resize(std::min(count, fleet.partitions()));
  return lines;
}

std::string DescribeSharedHosts(const FleetConfig& fleet) {
  constexpr size_t kMostNamed = 8;
  const std::vector<int> hosts = CountHosts(fleet);
  std::vector<int> sharing;
  for (int partition = 0; partition < fleet.partitions(); ++partition) {
    if (hosts[partition] < fleet.copies) sharing.push_back(partition);
  }
  if (sharing.empty()) return "";
  const size_t count = sharing.size();
  sharing.resize(std::min(count, kMostNamed));
  const bool could_spread = fleet.placement.empty() && !SpreadCopies(fleet).placement.empty();
  return Cat(count == 1 ? "partition " : "partitions ", absl::StrJoin(sharing, ", "),
             count > kMostNamed ? Cat(" and ", count - kMostNamed, " more") : "",
             count == 1 ? " has" : " have", " several copies on one host",
             std::ranges::min(hosts) == 1 ? ", so the loss of one machine can lose rows" : "", "; ",
             could_spread
                 ? "the copies are spread out once all servers are stopped and started again"
                 : Cat("to prevent that, give no host more than 1 in ", fleet.copies,
                       " of the ip_config's lines"));
}

}  // namespace rowfleet
