#pragma once

#include <span>
#include <string>

#include "partition/graph/renumber.h"

namespace rowfleet {

// Writes each part's rows of the features to that part's path, as DGL tensors called `type`/NAME.
// Only a few MB of rows are in memory at a time.
absl::Status WriteFeatureFiles(std::span<const Feature> features, const std::string& type,
                               const Numbering& numbering, std::span<const std::string> paths,
                               const OnProgress& on_progress);

}  // namespace rowfleet
