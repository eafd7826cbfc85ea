#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

double Median(std::vector<double> values);

// Times the product against a floor. They take turns in short bursts, so that whatever else the
// machine is doing slows both alike, and every call has fresh uniform ids, drawn off the clock.
class InterleavedTimer {
 public:
  using TimedCall = std::function<absl::Status(std::span<const int64_t> ids)>;

  // Medians over all timed calls.
  struct Result {
    double product_seconds;
    double floor_seconds;
  };

  // Ids are below `id_limit`. Each race lasts about `seconds`.
  InterleavedTimer(int64_t id_limit, double seconds) : ids_(0, id_limit - 1), seconds_(seconds) {}

  absl::StatusOr<Result> Run(size_t rows, const TimedCall& product, const TimedCall& floor);

 private:
  absl::StatusOr<std::vector<double>> Burst(size_t rows, const TimedCall& call);

  std::mt19937_64 random_{1};
  std::uniform_int_distribution<int64_t> ids_;
  double seconds_;
};

}  // namespace rowfleet
