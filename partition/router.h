#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "rowfleet/policy.h"

namespace rowfleet {

// Applies a policy to all the ids of a call. The policy must outlive the router. Thread-safe.
class Router {
 public:
  explicit Router(const Policy& policy) : policy_(policy) {}

  // Returns, for each partition, the positions of its ids in ascending order. The ids must have
  // passed Policy::CheckIds().
  std::vector<std::vector<Position>> Split(std::span<const int64_t> ids) const;

  // The local rows of the checked ids at `positions`.
  std::vector<LocalRow> LocalRowsAt(std::span<const int64_t> ids,
                                    std::span<const Position> positions) const;

  // Returns the local rows of unchecked ids. Fails unless all of them are in `partition`.
  absl::StatusOr<std::vector<LocalRow>> LocalRowsIn(int partition,
                                                    std::span<const int64_t> ids) const;

 private:
  const Policy& policy_;
};

}  // namespace rowfleet
