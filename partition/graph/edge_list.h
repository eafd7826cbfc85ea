#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/progress.h"

namespace rowfleet {

struct Edge {
  int64_t source;
  int64_t target;
  friend auto operator<=>(const Edge&, const Edge&) = default;
};

struct EdgeListHooks {
  OnProgress on_progress = nullptr;
  // Called as soon as the list is known to have at least `edges` edges. An error ends the reading.
  std::function<absl::Status(int64_t edges)> check_size = nullptr;
};

// Reads a .npy file of shape [E, 2] or [2, E], or else text with one edge on each line: two
// non-negative node ids, separated by white space, a comma or a semicolon. It skips further
// columns, comments ('#' and '%') and a header line, whose names may say which columns hold the
// ids.
absl::StatusOr<std::vector<Edge>> ReadEdgeList(const std::string& path,
                                               const EdgeListHooks& hooks = {});

}  // namespace rowfleet
