// Passes over a DiskGraph in which each node takes the label that most of its neighbours have, if
// there is room under that label.
#pragma once

#include <span>
#include <vector>

#include "partition/graph/node_weights.h"
#include "partition/graph/stream/disk_graph.h"

namespace rowfleet {

using Labels = std::vector<uint32_t>;  // One for each node.

struct Clustering {
  Labels clusters;      // They are numbered from 0.
  NodeWeights weights;  // Of the clusters.
};

// No cluster of several nodes has more than the fraction `most` of any constraint. Given `parts`,
// no cluster spans two.
absl::StatusOr<Clustering> FindClusters(const DiskGraph& graph, const NodeWeights& weights,
                                        double most, const Labels* parts, uint64_t seed,
                                        const OnProgress& on_progress);

// Moves nodes between parts, to cut fewer edges and to bring each part near its share. Returns the
// weight of the arcs that are still cut.
absl::StatusOr<int64_t> RefineParts(const DiskGraph& graph, const NodeWeights& weights,
                                    std::span<const double> shares, Labels& parts,
                                    const OnProgress& on_progress);

}  // namespace rowfleet
