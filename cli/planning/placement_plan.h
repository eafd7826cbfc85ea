#pragma once

#include <optional>

#include "rowfleet/placement.h"

namespace rowfleet {

// What `plan placement` has found.
struct PlacementPlan {
  void PrintAsJson() const;
  void PrintAsText() const;

  const Network& network;
  Placement placement = {};
  RandomBaseline baseline = {};
  std::optional<SearchResult> search = {};
  std::optional<Placement> ordered = {};  // The user's layout in its best order.
};

}  // namespace rowfleet
