#include "partition/graph/cut.h"

#include <metis.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "partition/seeded_random.h"

namespace rowfleet {
namespace {

static_assert(std::is_same_v<idx_t, int32_t>, "this needs a METIS with 32-bit indices");

// Empty if all are 1. Each constraint is scaled down until its total fits.
std::vector<idx_t> ToIntegers(const NodeWeights& weights) {
  std::vector<idx_t> integers;
  if (weights.constraints() == 1 && weights.totals[0] == static_cast<double>(weights.values.size()))
    return integers;
  integers.reserve(weights.values.size());
  for (const float value : weights.values) {
    const double total = weights.totals[integers.size() % weights.constraints()];
    integers.push_back(std::ceil(value * std::min(1.0, kMostForMetis / total)));
  }
  return integers;
}

}  // namespace

absl::StatusOr<Adjacency> Adjacency::Of(const InputGraph& graph) {
  Adjacency made{.starts = std::vector<int32_t>(graph.nodes + 1)};
  auto& [starts, neighbours, weights] = made;
  const auto for_each_end = [&](auto visit) {
    return graph.ForEachListedEdge([&](const Edge& edge) {
      if (edge.source == edge.target) return;
      visit(edge.source, edge.target);
      visit(edge.target, edge.source);
    });
  };
  RF_RETURN_IF_ERROR(for_each_end([&](int64_t node, int64_t /*other*/) { ++made.starts[node]; }));
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  neighbours.resize(starts.back() + 1);  // Never empty, so that METIS gets no null.
  RF_RETURN_IF_ERROR(for_each_end(
      [&](int64_t node, int64_t other) { made.neighbours[--made.starts[node]] = other; }));

  weights.resize(neighbours.size());
  int32_t kept = 0;
  for (int64_t node = 0; node < graph.nodes; ++node) {
    const auto first = neighbours.begin() + std::exchange(starts[node], kept);
    const auto end = neighbours.begin() + starts[node + 1];
    std::sort(first, end);
    for (auto other = first; other != end; ++other) {
      if (kept == starts[node] || neighbours[kept - 1] != *other) neighbours[kept++] = *other;
      ++weights[kept - 1];
    }
  }
  starts.back() = kept;
  return made;
}

absl::StatusOr<Owners> CutWithMetis(const Adjacency& graph, const NodeWeights& weights,
                                    std::span<const double> shares, uint64_t seed) {
  auto nodes = static_cast<idx_t>(graph.starts.size() - 1);
  auto constraints = static_cast<idx_t>(weights.constraints());
  std::vector<uint16_t> used_parts;
  std::vector<real_t> targets;
  for (size_t part = 0; part < shares.size(); ++part) {
    if (shares[part] == 0) continue;
    used_parts.push_back(part);
    targets.insert(targets.end(), constraints, static_cast<real_t>(shares[part]));
  }
  if (used_parts.size() == 1) return Owners(nodes, used_parts[0]);

  std::array<idx_t, METIS_NOPTIONS> options;
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = static_cast<idx_t>(SeededRandom(seed).Below(1 << 30));
  // A small graph is cut several times, and the best is kept.
  options[METIS_OPTION_NCUTS] =
      std::clamp<int64_t>(500'000 / (nodes + std::ssize(graph.neighbours) / 2), 1, 16);
  auto parts = static_cast<idx_t>(used_parts.size());
  idx_t cut = 0;
  std::vector<idx_t> node_weights = ToIntegers(weights);
  std::vector<idx_t> chosen(nodes);
  // METIS changes none of the graph's arrays.
  const auto data = [](const std::vector<idx_t>& array) {
    return const_cast<idx_t*>(array.data());
  };
  // The k-way method cannot balance parts of a few nodes.
  const auto partition = nodes / parts < 32 ? METIS_PartGraphRecursive : METIS_PartGraphKway;
  const int result =
      partition(&nodes, &constraints, data(graph.starts), data(graph.neighbours),
                node_weights.empty() ? nullptr : node_weights.data(), nullptr, data(graph.weights),
                &parts, targets.data(), nullptr, options.data(), &cut, chosen.data());
  if (result == METIS_ERROR_MEMORY)
    return ResourceExhausted("METIS ran out of memory; --max-memory makes it take less");
  // METIS catches SIGTERM, and reports that as an error too.
  if (result != METIS_OK) return Internal("METIS failed or was stopped, with code ", result);
  Owners owners(nodes);
  std::ranges::transform(chosen, owners.begin(), [&](idx_t part) { return used_parts[part]; });
  return owners;
}

Owners CutAtRandom(std::span<const int64_t> sizes, uint64_t seed) {
  Owners owners;
  for (size_t part = 0; part < sizes.size(); ++part) owners.insert(owners.end(), sizes[part], part);
  SeededRandom(seed).Shuffle(owners);
  return owners;
}

}  // namespace rowfleet
