#include "partition/graph/stream/stream_cut.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/random.h"
#include "partition/graph/stream/label_propagation.h"

namespace rowfleet {
namespace {

// Keeps about `arcs` arcs. An edge lighter than a threshold is kept with a chance in proportion to
// its weight, and then weighs the threshold, so that every cut keeps its expected weight.
absl::StatusOr<Adjacency> SampleEdges(const DiskGraph& graph, int64_t arcs, uint64_t seed) {
  std::map<uint32_t, int64_t> counts;  // By weight.
  RF_RETURN_IF_ERROR(graph.ForEachNode(nullptr, [&](uint32_t, std::span<const Neighbour> some) {
    for (const Neighbour& neighbour : some) ++counts[neighbour.weight];
  }));
  double threshold = 1;
  double total = 0;
  for (;; threshold *= 1.1) {
    double kept = total = 0;
    for (const auto& [weight, count] : counts) {
      kept += count * std::min(1.0, weight / threshold);
      total += 1.0 * count * weight;
    }
    if (kept <= arcs) break;
  }
  const double scale = std::min(1.0, 0.5 * kMostForMetis / std::max(total, 1.0));
  Adjacency sampled;
  RF_RETURN_IF_ERROR(
      graph.ForEachNode(nullptr, [&](uint32_t node, std::span<const Neighbour> some) {
        for (const auto [other, weight] : some) {
          const uint64_t edge = uint64_t{std::min(node, other)} << 32 | std::max(node, other);
          if (ToUnitInterval(RandomBits(seed, edge)) * threshold > weight) continue;
          sampled.neighbours.push_back(static_cast<int32_t>(other));
          sampled.weights.push_back(std::ceil(scale * std::max<double>(weight, threshold)));
        }
        sampled.starts.push_back(static_cast<int32_t>(sampled.neighbours.size()));
      }));
  sampled.neighbours.push_back(0);  // Never empty, so that METIS gets no null.
  sampled.weights.push_back(0);
  return sampled;
}

class StreamCutter {
 public:
  StreamCutter(std::span<const double> shares, int64_t held_edges, PartitionJob& job)
      : shares_(shares), held_edges_(held_edges), job_(job) {
    for (const double share : shares) least_share_ = std::min(least_share_, share > 0 ? share : 1);
  }

  absl::StatusOr<DiskGraph> Sort(const InputGraph& graph) {
    const OnProgress on_progress = job_.BeginStep("sorting the edges");
    RF_ASSIGN_OR_RETURN(DiskGraph::Builder builder,
                        NewBuilder(graph.nodes, 2 * graph.listed_edges));
    int64_t done = 0;
    RF_RETURN_IF_ERROR(graph.ForEachListedEdge([&](const Edge& edge) {
      if (++done % (1 << 16) == 0) on_progress(1.0 * done / graph.listed_edges);
      if (edge.source == edge.target) return;
      builder.Add(edge.source, {static_cast<uint32_t>(edge.target), 1});
      builder.Add(edge.target, {static_cast<uint32_t>(edge.source), 1});
    }));
    return std::move(builder).Finish(job_.scratch, job_.BeginStep("merging the sorted edges"));
  }

  // Fills `parts` if it is empty, and otherwise improves it. Returns the weight of the cut arcs.
  absl::StatusOr<int64_t> Cut(const DiskGraph& graph, const NodeWeights& weights, Labels& parts,
                              bool may_coarsen = true) {
    const bool fits = graph.nodes() + graph.arcs() / 2 <= held_edges_;
    if (may_coarsen && !(fits && parts.empty()) && graph.nodes() > kFewestClusters / least_share_) {
      RF_RETURN_IF_ERROR(CutClusters(graph, weights, parts));
    } else if (parts.empty()) {
      job_.BeginStep("cutting the clusters with METIS");
      RF_ASSIGN_OR_RETURN(const Adjacency sampled, SampleEdges(graph, 2 * held_edges_, NextSeed()));
      RF_ASSIGN_OR_RETURN(const Owners owners, CutWithMetis(sampled, weights, shares_, NextSeed()));
      parts.assign(owners.begin(), owners.end());
    }
    return RefineParts(graph, weights, shares_, parts, job_.BeginStep("refining the parts"));
  }

 private:
  // For each part, so that METIS has enough to choose from.
  static constexpr double kFewestClusters = 64;

  uint64_t NextSeed() { return RandomBits(job_.options.seed, seeds_++); }

  absl::StatusOr<DiskGraph::Builder> NewBuilder(int64_t nodes, int64_t arcs) {
    return DiskGraph::Builder::Create(nodes, std::min(2 * held_edges_, arcs + 1), job_.scratch);
  }

  absl::StatusOr<DiskGraph> Contract(const DiskGraph& graph, const Labels& clusters,
                                     int64_t count) {
    RF_ASSIGN_OR_RETURN(DiskGraph::Builder builder, NewBuilder(count, graph.arcs()));
    LabelTally tally;
    const auto add = [&](uint32_t node, std::span<const Neighbour> neighbours) {
      for (const auto& [cluster, weight] : tally.Count(neighbours, clusters.data())) {
        if (cluster == clusters[node]) continue;
        builder.Add(clusters[node],
                    {cluster, static_cast<uint32_t>(std::min<int64_t>(weight, UINT32_MAX))});
      }
    };
    const OnProgress on_progress = job_.BeginStep("joining the clusters' edges");
    RF_RETURN_IF_ERROR(
        graph.ForEachNode(clusters.data(), add, [&](double done) { on_progress(done / 2); }));
    return std::move(builder).Finish(job_.scratch,
                                     [&](double done) { on_progress(0.5 + done / 2); });
  }

  absl::Status CutClusters(const DiskGraph& graph, const NodeWeights& weights, Labels& parts) {
    // Small steps keep more of the structure, and a graph far beyond the memory needs large ones.
    const double growth = std::max(8.0, 64.0 * graph.arcs() / 2 / held_edges_);
    const double most = std::min(least_share_ / 32, growth / graph.nodes());
    RF_ASSIGN_OR_RETURN(const Clustering found,
                        FindClusters(graph, weights, most, parts.empty() ? nullptr : &parts,
                                     NextSeed(), job_.BeginStep("finding clusters")));
    const int64_t count = std::ssize(found.weights.values) / weights.constraints();
    Labels coarse_parts(parts.empty() ? 0 : count);
    for (size_t node = 0; node < parts.size(); ++node)
      coarse_parts[found.clusters[node]] = parts[node];
    {
      RF_ASSIGN_OR_RETURN(const DiskGraph coarse, Contract(graph, found.clusters, count));
      RF_RETURN_IF_ERROR(
          Cut(coarse, found.weights, coarse_parts, count < 0.9 * graph.nodes()).status());
    }
    parts.resize(graph.nodes());
    for (size_t node = 0; node < parts.size(); ++node)
      parts[node] = coarse_parts[found.clusters[node]];
    return absl::OkStatus();
  }

  const std::span<const double> shares_;
  const int64_t held_edges_;
  PartitionJob& job_;
  double least_share_ = 1;
  uint64_t seeds_ = 0;
};

absl::StatusOr<int64_t> EdgesToHold(const InputGraph& graph, const NodeWeights& weights,
                                    const PartitionJob& job) {
  constexpr int64_t kFewestEdges = 1 << 10;
  // A degree, two labels, a weight and a cluster's weight, and half as much for the smaller graphs.
  const uint64_t node_bytes = 18 + 12 * weights.constraints() + graph.bytes() / graph.nodes;
  RF_RETURN_IF_ERROR(job.CheckMemory(graph.nodes, node_bytes));
  const uint64_t limit =
      job.options.max_memory != 0 ? job.options.max_memory : ReadSystemMemory().available / 2;
  const uint64_t spare =
      limit - std::min(limit, PartitionJob::kFixedBytes + graph.nodes * node_bytes);
  const int64_t wanted = job.options.held_edges > 0 ? job.options.held_edges : kMostForMetis;
  return std::max(kFewestEdges, std::min<int64_t>({wanted, kMostForMetis / 2,
                                                   static_cast<int64_t>(spare / kMostMetisBytes)}));
}

}  // namespace

absl::StatusOr<Owners> CutByStreaming(const InputGraph& graph, const NodeWeights& weights,
                                      std::span<const double> shares, PartitionJob& job) {
  if (graph.nodes >= UINT32_MAX) {
    return OutOfRange("the graph has ", graph.nodes, " nodes, and streaming takes fewer than ",
                      UINT32_MAX, "; --method random can take it");
  }
  RF_ASSIGN_OR_RETURN(const int64_t held_edges, EdgesToHold(graph, weights, job));
  job.notes.push_back(
      Cat("streaming held at most ", std::min(held_edges, graph.listed_edges), " edges at a time"));
  StreamCutter cutter(shares, held_edges, job);
  RF_ASSIGN_OR_RETURN(const DiskGraph sorted, cutter.Sort(graph));
  Labels parts;
  // Each further round finds clusters within the parts, and moves whole ones. A small graph has the
  // time for several.
  const int64_t rounds = std::clamp<int64_t>(2'000'000 / (sorted.arcs() + sorted.nodes()), 1, 4);
  for (int64_t round = 0; round < rounds; ++round)
    RF_RETURN_IF_ERROR(cutter.Cut(sorted, weights, parts).status());
  return Owners(parts.begin(), parts.end());
}

}  // namespace rowfleet
