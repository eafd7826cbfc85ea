#pragma once

#include <span>
#include <string>

#include "partition/graph/renumber.h"

namespace rowfleet {

// Writes each part's rows of the features to its path, as DGL's tensors called `type`/NAME. It
// holds a few MB of them at a time.
absl::Status WriteFeatureFiles(std::span<const Feature> features, const std::string& type,
                               const Numbering& numbering, std::span<const std::string> paths,
                               const OnProgress& on_progress);

}  // namespace rowfleet
