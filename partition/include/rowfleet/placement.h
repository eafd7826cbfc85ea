// Placing pipeline stages and their data-parallel replicas on a network's devices. The cost model
// is in docs/planning.md. Costs are seconds.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/network.h"

namespace rowfleet {

struct Workload {
  int stages = 1;
  int replicas = 0;          // Replicas of each stage. 0 means as many as the devices allow.
  double gradient_gb = 0;    // The size of one stage's gradients.
  double activation_gb = 0;  // The size of the activations between two stages.
};

// The devices of each stage, in pipeline order. Those at the same position in each form a pipeline.
using Stages = std::vector<std::vector<int>>;

// The link that adds the most to a cost.
struct Bottleneck {
  int from = 0;
  int to = 0;
  bool in_pipeline = false;  // If false, the link is within a stage.
  double seconds = 0;
};

struct Placement {
  double cost() const { return data_parallel + pipeline; }

  Stages stages;
  double data_parallel = 0;
  double pipeline = 0;                        // Forward and backward.
  std::optional<Bottleneck> bottleneck = {};  // A single device has none.
};

// Returns the cost of `stages` exactly as given. The numbers of stages and replicas come from
// `stages`, not from the workload.
absl::StatusOr<Placement> PriceLayout(const Network& network, const Workload& workload,
                                      const Stages& stages);

inline constexpr int kMostStagesOrderedExactly = 18;

// Returns the same groups of devices in their cheapest order and pairing. With more than
// kMostStagesOrderedExactly stages, the order is the best that a local search finds, and never
// worse than the given one.
absl::StatusOr<Placement> OrderLayout(const Network& network, const Workload& workload,
                                      const Stages& stages);

struct SearchOptions {
  uint64_t seed = 0;
  // If set, the search runs for this long. Otherwise it does an amount of work that depends only on
  // the sizes, and so gives the same result each time.
  std::optional<std::chrono::milliseconds> time_budget = {};
  int threads = 0;  // 0 means one for each core. The result does not depend on it.
};

struct SearchResult {
  struct Gain {
    int64_t tried;
    double cost;
  };

  Placement best;
  int64_t tried = 0;           // The number of layouts tried.
  std::vector<Gain> progress;  // One entry for each time that the best cost fell.
};

absl::StatusOr<SearchResult> SearchPlacement(const Network& network, const Workload& workload,
                                             const SearchOptions& options = {});

struct RandomBaseline : SearchResult {
  double mean = 0;
};

// The best of `samples` random layouts in fixed order, or of as many as the time budget allows.
absl::StatusOr<RandomBaseline> SampleLayouts(const Network& network, const Workload& workload,
                                             int64_t samples = 5000,
                                             const SearchOptions& options = {});

// An SVG image of a placement on `network`, and of the progress of those searches that are given.
std::string DrawPlacement(const Network& network, const Placement& placement,
                          const SearchResult* search = nullptr,
                          const RandomBaseline* baseline = nullptr);

}  // namespace rowfleet
