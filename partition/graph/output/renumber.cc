#include "partition/graph/output/renumber.h"

#include <algorithm>

namespace rowfleet {

IdRanges::IdRanges(const std::vector<std::vector<int64_t>>& counts)
    : starts_(counts.size(), {0}), homogeneous_{0} {
  for (size_t part = 0; part < counts[0].size(); ++part) {
    for (size_t type = 0; type < counts.size(); ++type) {
      starts_[type].push_back(starts_[type].back() + counts[type][part]);
      homogeneous_.push_back(homogeneous_.back() + counts[type][part]);
    }
  }
}

size_t IdRanges::PartOf(size_t type, int64_t id) const {
  return std::ranges::upper_bound(starts_[type], id) - starts_[type].begin() - 1;
}

int64_t IdRanges::ToHomogeneous(size_t type, int64_t id) const {
  if (starts_.size() == 1) return id;
  const size_t part = PartOf(type, id);
  return HomogeneousStart(type, part) + id - starts_[type][part];
}

std::pair<size_t, size_t> IdRanges::Locate(int64_t homogeneous) const {
  const size_t range =
      std::ranges::upper_bound(homogeneous_, homogeneous) - homogeneous_.begin() - 1;
  return {range / starts_.size(), range % starts_.size()};
}

absl::StatusOr<Renumbering> Renumbering::Of(const InputGraph& graph, Owners owners, size_t parts) {
  std::vector<std::vector<int64_t>> nodes;
  for (const NodeType& type : graph.node_types) {
    std::vector<int64_t>& counts = nodes.emplace_back(parts);
    for (int64_t node = 0; node < type.count(); ++node) ++counts[owners[type.first + node]];
  }
  std::vector<std::vector<int64_t>> edges;
  int64_t cut = 0;
  for (const EdgeType& type : graph.edge_types) {
    std::vector<int64_t>& counts = edges.emplace_back(parts);
    RF_RETURN_IF_ERROR(type.ForEach([&](const Edge& edge, int64_t /*place*/, bool is_reversed) {
      ++counts[owners[edge.target]];
      cut += !is_reversed && owners[edge.source] != owners[edge.target] ? 1 : 0;
    }));
  }
  return Renumbering{parts, std::move(owners), IdRanges(nodes), IdRanges(edges), cut};
}

}  // namespace rowfleet
