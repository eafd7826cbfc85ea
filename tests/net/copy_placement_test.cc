#include "net/host/copy_placement.h"

#include <map>
#include <random>
#include <set>

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

// A line for each letter, which is its host.
FleetConfig FleetOnHosts(const std::string& hosts, int copies) {
  FleetConfig machines;
  for (const char host : hosts) machines.servers.push_back({{host}, 1 + 20 * machines.size()});
  return Must(machines.WithCopies(copies));
}

std::multiset<size_t> HostCounts(const FleetConfig& fleet) {
  std::multiset<size_t> counts;
  for (int partition = 0; partition < fleet.partitions(); ++partition) {
    std::set<std::string> hosts;
    for (int copy = 0; copy < fleet.copies; ++copy) {
      hosts.insert(fleet.servers[fleet.ServerOf(partition, copy)].host);
    }
    counts.insert(hosts.size());
  }
  return counts;
}

TEST(CopyPlacement, IsAsGoodAsPossibleAndStaysRotatedIfThatIs) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const int copies = 1 + static_cast<int>(random() % 6);
    const uint32_t host_count = 1 + random() % 8;
    std::string hosts(1 + random() % 14, ' ');
    for (char& host : hosts) host = static_cast<char>('a' + random() % (1 + random() % host_count));
    SCOPED_TRACE(Cat(hosts, " with ", copies, " copies"));
    const FleetConfig rotated = FleetOnHosts(hosts, copies);
    const FleetConfig fleet = SpreadCopies(rotated);
    ASSERT_OK(fleet.Check());
    ASSERT_EQ(fleet.servers, rotated.servers);
    ASSERT_EQ(SpreadCopies(fleet), fleet);

    // No host can be in more partitions than it has servers. The best shares that out evenly.
    std::map<char, size_t> servers;
    for (const char host : hosts) servers[host] += copies;
    size_t total = 0;
    for (const auto& [host, count] : servers) total += std::min(count, hosts.size());
    std::multiset<size_t> best;
    for (size_t i = 0; i < hosts.size(); ++i) best.insert((total + i) / hosts.size());
    const auto is_best = [&](const std::multiset<size_t>& counts) {
      return *counts.begin() == *best.begin() &&
             std::accumulate(counts.begin(), counts.end(), size_t{0}) == total;
    };
    ASSERT_TRUE(is_best(HostCounts(fleet)));
    ASSERT_EQ(fleet.placement.empty(), is_best(HostCounts(rotated)));
    ASSERT_EQ(DescribeSharedHosts(fleet).empty(), *best.begin() == copies);

    std::set<int> rotated_ids;
    for (int id = 0; id < fleet.size(); ++id) {
      ASSERT_EQ(fleet.ServerOf(fleet.PartitionOf(id), id % copies), id);
      ASSERT_EQ(rotated.PartitionOf(RotatedIdOf(fleet, id)), fleet.PartitionOf(id));
      ASSERT_TRUE(id % copies != 0 || RotatedIdOf(fleet, id) == id);
      rotated_ids.insert(RotatedIdOf(fleet, id));
    }
    ASSERT_EQ(rotated_ids.size(), fleet.size());
  }
}

// Servers of different releases must work out the same.
TEST(CopyPlacement, NeverChanges) {
  EXPECT_THAT(SpreadCopies(FleetOnHosts("aabb", 2)).placement, ElementsAre(0, 2, 1, 3, 2, 0, 3, 1));
  EXPECT_THAT(SpreadCopies(FleetOnHosts("ccbba", 2)).placement,
              ElementsAre(0, 2, 1, 3, 2, 1, 3, 4, 4, 0));
}

TEST(CopyPlacement, AWarningSaysWhatWouldHelp) {
  EXPECT_THAT(DescribeSharedHosts(FleetOnHosts("aabb", 2)),
              AllOf(HasSubstr("partitions 0, 2 have"), HasSubstr("started again")));
  EXPECT_THAT(DescribeSharedHosts(FleetOnHosts("aab", 2)),
              AllOf(HasSubstr("partition 0 has"), HasSubstr("more than 1 in 2")));
}

TEST(CopyPlacement, OneThatWouldMixPartitionsIsRefused) {
  FleetConfig fleet = FleetOnHosts("ab", 2);
  for (const std::vector<int>& placement :
       {std::vector{0, 1, 1}, {0, 1, 1, 1}, {1, 0, 0, 1}, {0, 2, 1, 0}}) {
    fleet.placement = placement;
    EXPECT_ERROR(fleet.Check(), kInvalidArgument, "the placement");
  }
}

}  // namespace
}  // namespace rowfleet
