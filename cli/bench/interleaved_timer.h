#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

double Median(std::vector<double> values);

// Times a Rowfleet call (`product`) against a baseline (`floor`). The two alternate in short
// bursts, so that other load on the machine slows both alike. Every call gets fresh uniform ids,
// which are drawn outside the timed section.
class InterleavedTimer {
 public:
  using TimedCall = std::function<absl::Status(std::span<const int64_t> ids)>;

  // Medians over all timed calls.
  struct Result {
    double product_seconds;
    double floor_seconds;
  };

  // Ids are below `id_limit`. Each Run() lasts about `seconds`.
  InterleavedTimer(int64_t id_limit, double seconds) : ids_(0, id_limit - 1), seconds_(seconds) {}

  absl::StatusOr<Result> Run(size_t rows, const TimedCall& product, const TimedCall& floor);

 private:
  absl::StatusOr<std::vector<double>> Burst(size_t rows, const TimedCall& call);

  std::mt19937_64 random_{1};
  std::uniform_int_distribution<int64_t> ids_;
  double seconds_;
};

}  // namespace rowfleet
