#include "partition/graph/cut.h"

#include <metis.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "base/status.h"
#include "base/system_memory.h"
#include "partition/seeded_random.h"

namespace rowfleet {
namespace {

constexpr const char* kUseRandom = "; --method random can take it";

// A graph in METIS's format: each edge in both directions, no self-loops, and repeats as weights.
struct Adjacency {
  explicit Adjacency(const InputGraph& graph) : starts(graph.nodes + 1) {
    const auto for_each_end = [&](auto visit) {
      for (const auto [source, target] : graph.edges) {
        if (source == target) continue;
        visit(source, target);
        visit(target, source);
      }
    };
    for_each_end([&](int64_t node, int64_t /*other*/) { ++starts[node]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    neighbours.resize(starts.back() + 1);  // Never empty, so that METIS gets no null.
    for_each_end([&](int64_t node, int64_t other) { neighbours[--starts[node]] = other; });

    weights.resize(neighbours.size());
    idx_t kept = 0;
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
  }

  std::vector<idx_t> starts;
  std::vector<idx_t> neighbours;
  std::vector<idx_t> weights;
};

}  // namespace

absl::Status CheckMetisCanTake(int64_t nodes, int64_t edges) {
  constexpr int64_t kHighest = std::numeric_limits<idx_t>::max() - 1;
  if (nodes <= kHighest && edges <= kHighest / 2) return absl::OkStatus();
  return OutOfRange("the graph has ",
                    nodes > kHighest ? Cat(nodes, " nodes") : Cat(edges, " edges or more"),
                    ", and METIS's ", IDXTYPEWIDTH, "-bit indices reach to ",
                    nodes > kHighest ? kHighest : kHighest / 2, kUseRandom);
}

absl::StatusOr<Owners> CutWithMetis(const InputGraph& graph, std::span<const int64_t> sizes,
                                    uint64_t seed) {
  std::vector<uint16_t> used_parts;
  std::vector<real_t> shares;
  for (size_t part = 0; part < sizes.size(); ++part) {
    if (sizes[part] == 0) continue;
    used_parts.push_back(part);
    shares.push_back(static_cast<real_t>(1.0 * sizes[part] / graph.nodes));
  }
  if (used_parts.size() == 1) return Owners(graph.nodes, used_parts[0]);

  // This is a lower bound on METIS's memory use. A graph with no structure takes several times
  // more.
  const absl::Status room =
      CheckSpareMemory(sizeof(idx_t) * 12 * (graph.nodes + graph.edges.size()));
  if (!room.ok())
    return ResourceExhausted("METIS: ", room.message(), "; --method random needs less");
  Adjacency adjacency(graph);
  std::array<idx_t, METIS_NOPTIONS> options;
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = static_cast<idx_t>(SeededRandom(seed).Below(1 << 30));
  // A small graph is cut several times, and the best is kept.
  options[METIS_OPTION_NCUTS] =
      std::clamp<int64_t>(500'000 / (graph.nodes + std::ssize(graph.edges)), 1, 16);
  auto nodes = static_cast<idx_t>(graph.nodes);
  auto parts = static_cast<idx_t>(used_parts.size());
  idx_t constraints = 1;
  idx_t cut = 0;
  std::vector<idx_t> chosen(nodes);
  // The k-way method cannot balance parts of a few nodes.
  const auto partition = nodes / parts < 32 ? METIS_PartGraphRecursive : METIS_PartGraphKway;
  const int result =
      partition(&nodes, &constraints, adjacency.starts.data(), adjacency.neighbours.data(), nullptr,
                nullptr, adjacency.weights.data(), &parts, shares.data(), nullptr, options.data(),
                &cut, chosen.data());
  if (result == METIS_ERROR_MEMORY) return ResourceExhausted("METIS ran out of memory", kUseRandom);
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
