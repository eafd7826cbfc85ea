// ROWFLEET_SEEDS=N tries more seeds, and ROWFLEET_FIRST_SEED=S with ROWFLEET_SEEDS=1 replays one.
#include "tests/server/replication/simulator.h"
#include "tests/support/matchers.h"

namespace rowfleet::replication {
namespace {

// It never kills the last living member, though a change of the view may yet make it so.
void Kill(Simulator& fleet, int server) {
  const auto survives = [&](const ReplicaId& member) {
    return member.server != server && fleet.IsLiving(member);
  };
  if (!fleet.IsRunning(server) || std::ranges::none_of(fleet.view().members, survives)) return;
  fleet.Kill(server, fleet.random()() % 3 == 0);
  if (fleet.random()() % 2 == 0) fleet.Restart(server);
}

void MakeTrouble(Simulator& fleet, int servers) {
  std::mt19937_64& random = fleet.random();
  const auto pick = [&](std::initializer_list<double> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const auto span = [&] { return Duration(random() % static_cast<int>(pick({20, 700, 5000}))); };
  const int anyone = static_cast<int>(random() % servers);
  const int server = random() % 2 == 0 ? fleet.view().primary.server : anyone;
  const int other = static_cast<int>(random() % (servers + 1)) - 1;
  Simulator::Weather& weather = fleet.weather;
  // clang-format off
  switch (random() % 16) {
    case 0: case 1: Kill(fleet, server); break;
    case 2: case 3: if (!fleet.IsRunning(anyone)) fleet.Restart(anyone); break;
    case 4: fleet.Pause(server, 2 * span()); break;
    case 5: weather.cuts.emplace(server, other); break;
    case 6: weather.cuts.emplace(other, server); break;
    case 7: weather.store_is_up = false; break;
    case 8: weather.work_times[server] = span() / 10; break;
    case 9: weather.swap_delay = span(); break;
    case 10: if (fleet.IsRunning(server)) fleet.Disconnect(server); fleet.Pause(server, span()); break;
    case 11: fleet.Fail(anyone); break;
    case 12: fleet.StopGracefully(server); break;
    default:
      weather = {pick({0, 0.02, 0.3}), pick({0, 0.2}), pick({0, 0.02, 0.2}), Duration(static_cast<int>(pick({2, 30, 200})))};
  }
  // clang-format on
  // Half the time, the next trouble comes just as the view changes.
  const uint64_t epoch = fleet.view().epoch;
  const bool pounces = random() % 2 == 0;
  static_cast<void>(fleet.RunUntil([&] { return pounces && fleet.view().epoch != epoch; }, span()));
}

TEST(Replication, ClientsAreToldNothingWrongUnderRandomFaults) {
  constexpr int64_t kUsualSeeds = kSanitized ? 5 : 3000;
  const int64_t first = ParseInteger(GetEnv("ROWFLEET_FIRST_SEED").value_or("")).value_or(0);
  const int64_t seeds = ParseInteger(GetEnv("ROWFLEET_SEEDS").value_or("")).value_or(kUsualSeeds);
  int64_t survived = 0;
  int64_t failovers = 0;
  for (int64_t seed = first; seed < first + seeds; ++seed) {
    const int servers = 2 + static_cast<int>(seed % 3);
    const Options options{.window_bytes = seed % 2 == 0 ? 2000U : 50'000U,
                          .tail_bytes = seed % 7 < 2 ? 3000U : 500'000U,
                          .min_copies = seed % 5 == 0 ? 2 : 1,
                          .preferred_server = seed % 4 < 2 ? std::optional(0) : std::nullopt};
    try {
      Simulator fleet(seed, servers, options);
      for (int trouble = 0; trouble < 80; ++trouble) {
        const uint64_t term = fleet.view().term;
        MakeTrouble(fleet, servers);
        failovers += fleet.view().term != term ? 1 : 0;
      }
      survived += fleet.Heal() ? 1 : 0;
    } catch (const std::exception& fault) {
      FAIL() << "seed " << seed << ": " << fault.what();
    }
  }
  // Or the faults are too fierce, or too mild, to show much.
  if (seeds < 20) return;
  EXPECT_GT(survived, seeds * 9 / 10 - 1);
  EXPECT_GT(failovers, seeds * 2);
  std::cout << seeds << " seeds, " << failovers << " failovers; " << seeds - survived
            << " lost every copy\n";
}

}  // namespace
}  // namespace rowfleet::replication
