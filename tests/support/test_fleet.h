#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/host/host.h"
#include "net/security/credentials.h"
#include "net/shm/segment.h"
#include "rowfleet/client.h"
#include "rowfleet/v1/fleet.pb.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

// `rowfleet server` processes on free loopback ports. At its end each must stop cleanly on SIGTERM,
// which is also how a sanitizer's finding in a server fails the test.
class TestFleet {
 public:
  struct Options {
    int partitions = 2;
    std::vector<std::string> flags = {};
    bool start = true;
    int copies = 1;
    std::string coordinator = {};  // With copies, the default is one that the test controls.
    // Flags for the servers and for that coordinator.
    std::vector<std::string> security_flags = {};
    // Seconds, as in --rebalance-after. By default a primary stays where the test has put it.
    double rebalance_after = 0;
  };

  TestFleet() : TestFleet(Options()) {}
  explicit TestFleet(Options options);
  ~TestFleet();

  const FleetConfig& config() const { return ports_.config; }
  const std::string& ip_config() const { return ip_config_; }
  Program& server(int id) { return *servers_[id]; }

  void Start(int id, const std::vector<std::string>& more_flags = {});
  void Kill(int id);

  Program& coordinator() { return *coordinator_; }
  void StartCoordinator();  // In place of the one before, which is killed.

  Client Connect(const ClientOptions& options = {}) const;

  // Runs tests/support/actor.cc against this fleet, as one rank of the job "test".
  std::unique_ptr<Program> StartActor(const std::string& act, int rank, int world_size) const;

 private:
  Options options_;
  TempDir folder_;
  LoopbackFleet ports_;
  std::string ip_config_;
  std::unique_ptr<Program> coordinator_;
  std::vector<std::unique_ptr<Program>> servers_;
};

absl::StatusOr<v1::ServerInfo> Describe(const FleetConfig& fleet, int server,
                                        const Credentials& credentials = {});

// Waits until every partition has a primary, and all its copies.
[[nodiscard]] bool AwaitWhole(const FleetConfig& fleet, const Credentials& credentials = {});

// Of a fleet that is whole.
int PrimaryOf(const FleetConfig& fleet, int partition);

// What `rowfleet verify` prints, as the error's message if it fails.
absl::Status Verify(const FleetConfig& fleet);

// A member of the job "test".
inline ClientOptions Member(int rank, int world_size, std::string role = "trainer") {
  return {.job = "test", .role = std::move(role), .rank = rank, .world_size = world_size};
}

// For tests that run on both data paths.
enum class Path { kNetwork, kSameHost };

inline void PrintTo(Path path, std::ostream* out) {
  *out << (path == Path::kNetwork ? "network" : "same_host");
}

// The fleet's first table, of so many floats, in a server's own memory. A client would not do to
// watch it: one whose lease lapses turns to the network. It waits for the table, which a backup
// makes a moment after its primary.
std::shared_ptr<const Segment> MapFirstTable(const TestFleet& fleet, int server = 0,
                                             size_t floats = 1);
float TallyIn(const Segment& segment);

// How many shards a process has mapped.
int MappedShards(pid_t pid = getpid());

}  // namespace rowfleet
