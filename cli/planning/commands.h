// The commands that need no fleet, given their parsed flags.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "rowfleet/graph_partition.h"
#include "rowfleet/placement.h"

namespace rowfleet {

struct PartitionFlags {
  GraphPartitionOptions options;
  bool json = false;
  bool quiet = false;
};

absl::Status RunPartition(PartitionFlags flags);

struct BalanceFlags {
  int64_t size = 0;
  int64_t min_size = 0;
  std::string bandwidths;  // Used if there is no `network`.
  std::string network;
  bool json = false;
};

absl::Status RunBalance(const BalanceFlags& flags);

struct PlacementFlags {
  std::string network;
  Workload workload = {.stages = 0};  // With `evaluate`, the numbers may be left 0.
  std::string method = "search";
  std::string evaluate;
  uint64_t seed = 0;
  std::optional<double> budget_seconds;
  int64_t samples = 5000;
  std::string svg;
  bool json = false;
};

absl::Status RunPlacement(const PlacementFlags& flags);

}  // namespace rowfleet
