// Four clients add into dense and keyed counters while servers are killed, stopped, paused and cut
// off. ROWFLEET_ROUNDS makes it longer, and ROWFLEET_FIRST_SEED varies it.
#include <sched.h>

#include <csignal>
#include <future>
#include <random>

#include "tests/support/etcd.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

int64_t Setting(const char* name, int64_t usual) {
  return ParseInteger(GetEnv(name).value_or("")).value_or(usual);
}

// Each checks its own counters after every few pushes, and the shared ones at every barrier.
class Counters {
 public:
  explicit Counters(const std::string& ip_config) {
    for (int rank = 0; rank < 4; ++rank) {
      actors_.push_back(std::make_unique<Program>(
          std::vector<std::string>{Built("test_actor"), "count", ip_config},
          std::vector<std::string>{Cat("RANK=", rank), "WORLD_SIZE=4",
                                   "STOP_FILE=" + folder_.Path("stop")}));
    }
  }

  // Waits until all have pushed to every partition, and have met at a barrier.
  ::testing::AssertionResult GoOn() {
    // The first of these meetings may have been under way already.
    const auto meetings = [&] { return std::ranges::count(actors_[0]->output(), '.'); };
    const auto wanted = meetings() + 2;
    const auto has_failed = [](const auto& actor) { return !actor->IsRunning(); };
    const bool in_time = Eventually(
        [&] { return meetings() >= wanted || std::ranges::any_of(actors_, has_failed); });
    if (in_time && std::ranges::none_of(actors_, has_failed)) return ::testing::AssertionSuccess();
    ::testing::AssertionResult failure = ::testing::AssertionFailure();
    for (const auto& actor : actors_) failure << LastWords(*actor);
    return failure;
  }

  void ExpectExact() {
    folder_.Write("stop", "");
    for (const auto& actor : actors_) EXPECT_EQ(actor->Wait(), 0) << LastWords(*actor);
  }

 private:
  static std::string LastWords(const Program& actor) {
    const std::string output = actor.output();
    return output.substr(output.size() - std::min<size_t>(output.size(), 500)) + actor.errors();
  }

  TempDir folder_;
  std::vector<std::unique_ptr<Program>> actors_;
};

void Soak(TestFleet& fleet, int64_t usual_rounds) {
  std::mt19937_64 random(Setting("ROWFLEET_FIRST_SEED", 1));
  Counters counters(fleet.ip_config());
  ASSERT_TRUE(counters.GoOn());
  for (int64_t round = 0; round < Setting("ROWFLEET_ROUNDS", usual_rounds); ++round) {
    const int victim = round == 0 ? 0 : static_cast<int>(random() % fleet.config().size());
    const uint64_t fault = round < 3 ? round : random() % 4;
    SCOPED_TRACE(Cat("round ", round, ": fault ", fault, " of server ", victim));
    if (fault == 2) {
      fleet.server(victim).Pause();
      ASSERT_TRUE(counters.GoOn());
      fleet.server(victim).Signal(SIGCONT);
    } else if (fault == 3) {
      fleet.server(victim).Signal(SIGTERM);
      ASSERT_EQ(fleet.server(victim).Wait(), 0);
      fleet.Start(victim);
    } else {
      fleet.Kill(victim);
      // Or it is back before the others have missed it.
      if (fault == 0) {
        ASSERT_TRUE(counters.GoOn());
      }
      fleet.Start(victim);
    }
    ASSERT_TRUE(AwaitWhole(fleet.config()));
  }
  EXPECT_OK(Verify(fleet.config()));
  counters.ExpectExact();
  EXPECT_OK(Verify(fleet.config()));
}

TEST(Soak, CountersAreExactWithACoordinator) {
  TestFleet fleet({.copies = 2, .rebalance_after = 0.2});
  Soak(fleet, kSanitized ? 2 : 3);
}

TEST(Soak, CountersAreExactWithThreeCopiesAndAnEtcdThatHasLostAMember) {
  TestEtcd etcd(3);
  TestFleet fleet(
      {.partitions = 1, .copies = 3, .coordinator = etcd.address(), .rebalance_after = 0.2});
  ASSERT_TRUE(AwaitWhole(fleet.config()));
  etcd.Kill(0);
  Soak(fleet, kSanitized ? 1 : 3);
}

// Three hosts, each a network namespace with a wire to both others. Hosts 1 and 2 have the servers.
// Host 0 is the calling thread's, and has the coordinator and the clients.
class Triangle {
 public:
  Triangle() {
    for (int host = 1; host <= 2; ++host) {
      holders_.push_back(std::make_unique<Program>(std::vector<std::string>{
          "/usr/bin/env", "unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity"}));
      EXPECT_TRUE(holders_.back()->AwaitOutput("ready"));
    }
    for (int host = 0; host <= 2; ++host) Ip(host, {"link", "set", "lo", "up"});
    for (const auto& [a, b] : {std::pair(0, 1), std::pair(0, 2), std::pair(1, 2)}) {
      Ip(a, {"link", "add", Cat("to", b), "type", "veth", "peer", "name", Cat("to", a), "netns",
             Cat(holders_[b - 1]->pid())});
      for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
        Ip(from, {"address", "add", IpOf(from), "peer", IpOf(to), "dev", Cat("to", to)});
        Ip(from, {"link", "set", Cat("to", to), "up"});
      }
    }
  }

  static std::string IpOf(int host) { return Cat("10.77.0.", host + 1); }

  std::vector<std::string> On(int host, std::vector<std::string> command) const {
    if (host > 0) {
      command.insert(command.begin(),
                     {"nsenter", "--net", Cat("--target=", holders_[host - 1]->pid())});
    }
    command.insert(command.begin(), {"/usr/bin/env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"});
    return command;
  }

  // Packets that way vanish, and neither end is told.
  void Cut(int from, int to) const {
    Ip(from,
       {"neighbour", "replace", IpOf(to), "lladdr", "02:00:00:00:00:01", "dev", Cat("to", to)});
  }

  void Mend(int from, int to) const {
    Ip(from, {"neighbour", "del", IpOf(to), "dev", Cat("to", to)});
  }

 private:
  void Ip(int host, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "ip");
    Program ip(On(host, arguments));
    EXPECT_EQ(ip.Wait(), 0) << ip.errors();
  }

  std::vector<std::unique_ptr<Program>> holders_;
};

void SoakAcrossCuts() {
  const Triangle hosts;
  const TempDir folder;
  const std::string rowfleet = Built("rowfleet");
  const std::string ip_config =
      folder.Write("fleet", Cat(Triangle::IpOf(1), "\n", Triangle::IpOf(2)));
  const std::string store = Triangle::IpOf(0) + ":30000";
  const Program coordinator({rowfleet, "coordinator", "--insecure", "--bind", store});
  // A backup that a busy host had dropped by mistake could not take over after the cut.
  const char* const timeout = kSanitized ? "--failure-timeout=10" : "--failure-timeout=3";
  const std::vector<std::string> up = {rowfleet,        "up",         "--ip-config",
                                       ip_config,       "--copies=2", "--insecure",
                                       "--coordinator", store,        timeout};
  const Program first(hosts.On(1, up));
  const Program second(hosts.On(2, up));
  Counters counters(ip_config);
  ASSERT_TRUE(counters.GoOn()) << first.errors() << second.errors();

  // A host is cut off; the two hosts lose each other; only one way between them is cut.
  using Cuts = std::vector<std::pair<int, int>>;
  const std::vector<Cuts> faults = {{{1, 0}, {1, 2}}, {{1, 2}, {2, 1}}, {{2, 0}, {2, 1}}, {{2, 1}}};
  for (int64_t round = 0; round < Setting("ROWFLEET_ROUNDS", kSanitized ? 1 : 4); ++round) {
    SCOPED_TRACE(Cat("round ", round));
    for (const auto& [from, to] : faults[round % faults.size()]) hosts.Cut(from, to);
    ASSERT_TRUE(counters.GoOn()) << first.errors() << second.errors();
    for (const auto& [from, to] : faults[round % faults.size()]) hosts.Mend(from, to);
    ASSERT_EQ(Program({rowfleet, "status", "--ip-config", ip_config, "--wait=50"}).Wait(), 0);
  }
  counters.ExpectExact();
  Program verify({rowfleet, "verify", "--ip-config", ip_config});
  EXPECT_EQ(verify.Wait(), 0) << verify.output();
}

TEST(Soak, CountersAreExactAcrossCutLinks) {
  // A namespace is a thread's, and its children's.
  const bool ran = std::async(std::launch::async, [] {
                     return unshare(CLONE_NEWNET) == 0 && (SoakAcrossCuts(), true);
                   }).get();
  if (!ran) GTEST_SKIP() << "making network namespaces takes root";
}

}  // namespace
}  // namespace rowfleet
