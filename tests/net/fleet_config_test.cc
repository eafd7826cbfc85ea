#include "rowfleet/fleet_config.h"

#include "net/host/host.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

std::string Utf16(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes += {c, '\0'};
  return bytes;
}

TEST(IpConfig, IsReadAsPeopleTypeIt) {
  const FleetConfig expected{{{"10.0.0.1", 30050}, {"node-2.lab", 4000}}};
  for (const std::string& text : std::vector<std::string>{
           "10.0.0.1\nnode-2.lab 4000\n", "10.0.0.1:30050\nNODE-2.lab:4000",
           "\xef\xbb\xbf# fleet\r\n\r\n  10.0.0.1\t30050 # first\r\n\tnode-2.lab \t 4000  \r\n",
           "10.0.0.1\rnode-2.lab\u00a04000\r", Utf16("10.0.0.1\r\nnode-2.lab 4000\r\n"),
           expected.ToString()}) {
    EXPECT_EQ(Must(FleetConfig::Parse(text)), expected) << text;
  }
}

TEST(IpConfig, TakesIpv6InEveryForm) {
  const FleetConfig config =
      Must(FleetConfig::Parse("::1\n0:0:0:0:0:0:0:1 1\n[::1]:2\n[::1] 3\nFE80::1%eth0 4"));
  EXPECT_THAT(config.servers,
              ElementsAre(Address{"::1", 30050}, Address{"::1", 1}, Address{"::1", 2},
                          Address{"::1", 3}, Address{"fe80::1%eth0", 4}));
  EXPECT_EQ(config.servers[2].ToString(), "[::1]:2");
}

TEST(IpConfig, CopiesTakeConsecutivePortsAndLandOnOtherMachines) {
  const FleetConfig machines = Must(FleetConfig::Parse("a 10\na 12\nb 10"));
  const FleetConfig fleet = Must(machines.WithCopies(2));
  EXPECT_EQ(fleet.servers[3], (Address{"a", 13}));
  EXPECT_EQ(fleet.ToString(), machines.ToString());
  EXPECT_EQ(DefaultCoordinator(fleet), (Address{"a", 14}));
  EXPECT_ERROR(machines.WithCopies(3), kInvalidArgument, "a:12 needs the ports 12 to 14");
  EXPECT_ERROR(machines.WithCopies(0), kInvalidArgument, "outside [1, 16]");
  EXPECT_ERROR(Must(FleetConfig::Parse("a 65535")).WithCopies(2), kInvalidArgument, "65536");

  for (int copies = 1; copies <= 5; ++copies) {
    const FleetConfig wide = Must(Must(FleetConfig::Parse("a\nb\nc")).WithCopies(copies));
    for (int id = 0; id < wide.size(); ++id) {
      EXPECT_EQ(wide.PartitionOf(id), (id / copies - id % copies + 6) % 3);
      EXPECT_EQ(wide.ServerOf(wide.PartitionOf(id), id % copies), id);
    }
  }
}

TEST(IpConfig, ABadLineIsReportedWithItsNumber) {
  for (const char* line : {"host 0", "host 65536", "host port", "host:", "host:1 2", "host 1 2",
                           "10.0.0.256", "10.0.0", "30050", "[::1", "[::1]80", "1::2::3", ":80",
                           "http://host:80", "a,b", "-x", "good"}) {
    EXPECT_ERROR(FleetConfig::Parse(Cat("good\n\n# note\n", line)), kInvalidArgument, "line 4: ")
        << line;
  }
  EXPECT_ERROR(FleetConfig::Parse("# nothing\n"), kInvalidArgument, "no server");
  EXPECT_ERROR(FleetConfig::Load("/nonexistent/ip_config.txt"), kNotFound, "/nonexistent/");
}

}  // namespace
}  // namespace rowfleet
