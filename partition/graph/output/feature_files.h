// Each part's rows of the features, as DGL's tensors called TYPE/NAME. Only a few MB of rows are in
// memory at a time.
#pragma once

#include <span>
#include <string>

#include "partition/graph/output/renumber.h"

namespace rowfleet {

// `paths` has a file for each part.
absl::Status WriteNodeFeatures(const InputGraph& graph, const Renumbering& renumbering,
                               std::span<const std::string> paths, const OnProgress& on_progress);
absl::Status WriteEdgeFeatures(const InputGraph& graph, const Renumbering& renumbering,
                               std::span<const std::string> paths, const OnProgress& on_progress);

}  // namespace rowfleet
