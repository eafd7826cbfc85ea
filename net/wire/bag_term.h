#pragma once

#include <cstdint>

namespace rowfleet {

// What a pooled pull sends with each id.
struct BagTerm {
  uint32_t bag;
  float weight;
};

}  // namespace rowfleet
