#include "cli/bench/interleaved_timer.h"

#include <algorithm>

#include "base/status.h"
#include "base/time.h"

namespace rowfleet {
namespace {

constexpr int kTurns = 10;

}  // namespace

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

absl::StatusOr<InterleavedTimer::Result> InterleavedTimer::Run(size_t rows,
                                                               const TimedCall& product,
                                                               const TimedCall& floor) {
  std::vector<double> product_times;
  std::vector<double> floor_times;
  // Turn 0 only warms up connections, mappings and buffers.
  for (int turn = 0; turn <= kTurns; ++turn) {
    RF_ASSIGN_OR_RETURN(const std::vector<double> ours, Burst(rows, product));
    RF_ASSIGN_OR_RETURN(const std::vector<double> theirs, Burst(rows, floor));
    if (turn == 0) continue;
    product_times.insert(product_times.end(), ours.begin(), ours.end());
    floor_times.insert(floor_times.end(), theirs.begin(), theirs.end());
  }
  return Result{Median(std::move(product_times)), Median(std::move(floor_times))};
}

absl::StatusOr<std::vector<double>> InterleavedTimer::Burst(size_t rows, const TimedCall& call) {
  std::vector<double> times;
  std::vector<int64_t> ids(rows);
  const Time began = Clock::now();
  do {
    for (int64_t& id : ids) id = ids_(random_);
    const Time start = Clock::now();
    RF_RETURN_IF_ERROR(call(ids));
    times.push_back(ToSeconds(Clock::now() - start));
  } while (ToSeconds(Clock::now() - began) < seconds_ / (2 * kTurns));
  return times;
}

}  // namespace rowfleet
