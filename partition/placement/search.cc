#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "base/thread_pool.h"
#include "partition/placement/anneal.h"

namespace rowfleet {
namespace {

// The runs of a wave execute in parallel. Each depends only on its number and on earlier waves, so
// the thread count does not change the result.
constexpr int kRunsInWave = 8;

Time DeadlineOf(const SearchOptions& options) {
  return After(options.time_budget.value_or(kLongestWait));
}

int64_t DefaultWork(int devices) {
  const double size = std::min(devices, 768) / 64.0;
  return static_cast<int64_t>(7e8 * std::pow(size, size < 1 ? 2 : 1.25));
}

void Record(SearchResult& result, const Placement& placement) {
  if (!result.progress.empty() && placement.cost() >= result.best.cost() * (1 - 1e-12)) return;
  result.best = placement;
  result.progress.push_back({result.tried, placement.cost()});
}

// Sorts the pipelines by their first devices, for readability. No cost changes.
void SortPipelines(Stages& stages) {
  const Stages given = stages;
  std::sort(stages[0].begin(), stages[0].end());
  for (size_t lane = 0; lane < given[0].size(); ++lane) {
    const auto old = std::ranges::find(given[0], stages[0][lane]) - given[0].begin();
    for (size_t stage = 1; stage < given.size(); ++stage) stages[stage][lane] = given[stage][old];
  }
}

}  // namespace

absl::StatusOr<SearchResult> SearchPlacement(const Network& network, const Workload& workload,
                                             const SearchOptions& options) {
  const Time deadline = DeadlineOf(options);
  RF_ASSIGN_OR_RETURN(const LinkCosts costs, LinkCosts::For(network, workload));
  const Moves moves(costs);
  ThreadPool pool(std::min(options.threads > 0 ? options.threads : UsableCores(), kRunsInWave));
  SearchResult result{.tried = 1};
  Seats best = SeededRandom(options.seed).Permutation(costs.devices());
  Record(result, costs.Price(best));

  // Short runs give an answer early, and find the best of the starts. Long ones go deeper.
  const int64_t total = DefaultWork(costs.devices());
  int64_t work = total / kRunsInWave / 64;
  int64_t spent = 0;
  for (int wave = 0; options.time_budget ? Clock::now() < deadline : spent < total; ++wave) {
    std::vector<Annealing::Outcome> outcomes(kRunsInWave);
    pool.Run(kRunsInWave, [&](int run) {
      SeededRandom rng(options.seed, 1 + wave * kRunsInWave + run);
      const bool goes_on = wave > 0 && run % 2 == 0;
      const bool blind = run == 1;
      Seats start = goes_on ? best : (blind ? rng.Permutation(costs.devices()) : moves.Start(rng));
      if (Clock::now() >= deadline && wave + run > 0) return;
      outcomes[run] = Annealing{costs, moves, work, deadline}.Run(std::move(start), rng);
    });
    for (const Annealing::Outcome& outcome : outcomes) {
      result.tried += outcome.tried;
      // Accepting an equally good layout lets the search cross a plateau.
      if (outcome.seats.empty() || outcome.cost > result.best.cost() * (1 + 1e-12)) continue;
      best = outcome.seats;
      Record(result, costs.Price(best));
    }
    spent += work * kRunsInWave;
    work = std::max(work, spent / kRunsInWave / 2);
  }
  SortPipelines(result.best.stages);
  return result;
}

absl::StatusOr<RandomBaseline> SampleLayouts(const Network& network, const Workload& workload,
                                             int64_t samples, const SearchOptions& options) {
  const Time deadline = DeadlineOf(options);
  if (samples < 1) return InvalidArgument("there cannot be ", samples, " samples");
  RF_ASSIGN_OR_RETURN(const LinkCosts costs, LinkCosts::For(network, workload));
  RandomBaseline baseline;
  SeededRandom rng(options.seed);
  do {
    const Placement placement = costs.Price(rng.Permutation(costs.devices()));
    baseline.mean += (placement.cost() - baseline.mean) / static_cast<double>(++baseline.tried);
    Record(baseline, placement);
  } while (baseline.tried < samples && Clock::now() < deadline);
  return baseline;
}

}  // namespace rowfleet
