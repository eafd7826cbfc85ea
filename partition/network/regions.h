#pragma once

#include "base/document.h"
#include "rowfleet/network.h"

namespace rowfleet {

// Reads the short form of a network file: regions, and the links between them.
absl::StatusOr<Network> ReadRegions(const Field& file);

}  // namespace rowfleet
