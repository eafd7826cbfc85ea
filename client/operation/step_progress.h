#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"

namespace rowfleet {

// What the partitions have said of one synchronous push.
struct StepProgress {
  enum class State { kUnknown, kWaiting, kApplied, kFailed };

  explicit StepProgress(int partition_count) : partitions(partition_count, State::kUnknown) {}

  bool HasEndedAt(int partition) const { return partitions[partition] >= State::kApplied; }

  std::vector<State> partitions;
  std::vector<int> missing_ranks;  // As the last partition that waits has named them.
  int64_t highest_used = 0;

  // For the next await.
  Duration wait{0};
  std::string withdrawal;
};

}  // namespace rowfleet
