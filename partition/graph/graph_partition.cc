#include "rowfleet/graph_partition.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "base/system_memory.h"
#include "partition/graph/output.h"
#include "rowfleet/policy.h"

namespace rowfleet {
namespace {

// Each part's share of the whole.
absl::StatusOr<std::vector<double>> SharesOf(const GraphPartitionOptions& options) {
  std::vector<double> shares = options.capacities;
  const int64_t parts = options.parts != 0 ? options.parts : std::ssize(shares);
  if (parts < 1 || parts > kMaxPartitions) {
    return InvalidArgument("say how many parts to make, from 1 to ", kMaxPartitions);
  }
  if (shares.empty()) shares.assign(parts, 1);
  RF_RETURN_IF_ERROR(
      Annotate(Policy::Range(0, static_cast<int>(parts), shares).status(), "the capacities"));
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

absl::Status CheckGraphOptions(const GraphPartitionOptions& options) {
  RF_RETURN_IF_ERROR(CheckName("graph name", options.name));
  if (options.name.find('/') != std::string::npos) {
    return InvalidArgument("the graph name ", Quote(options.name), " has a '/'");
  }
  if (options.nodes && (*options.nodes < 1 || options.sparse_ids)) {
    return InvalidArgument("--nodes is 1 or more, and does not go with --sparse-ids");
  }
  return absl::OkStatus();
}

absl::StatusOr<Owners> Cut(const GraphPartitionOptions& options, const InputGraph& graph,
                           const std::vector<double>& shares) {
  const bool with_metis = options.method == CutMethod::kMetis;
  const int64_t edges = std::ssize(graph.edges);
  if (with_metis) RF_RETURN_IF_ERROR(CheckMetisCanTake(graph.nodes, edges));
  RF_RETURN_IF_ERROR(
      CheckSpareMemory(Renumbering::MemoryFor(graph.nodes, edges * (1 + options.undirected))));
  RF_ASSIGN_OR_RETURN(const Policy ranges,
                      Policy::Range(graph.nodes, static_cast<int>(shares.size()), shares));
  std::vector<int64_t> sizes(shares.size());
  for (int part = 0; part < ranges.partitions(); ++part) sizes[part] = ranges.RowsIn(part);
  BeginStep(options, with_metis ? "cutting with METIS" : "cutting at random");
  if (with_metis) return CutWithMetis(graph, sizes, options.seed);
  return CutAtRandom(sizes, options.seed);
}

GraphPartitionReport Summarize(const InputGraph& graph, const Owners& owners,
                               const Renumbering& renumbering, const std::vector<double>& shares) {
  GraphPartitionReport report{.nodes = graph.nodes,
                              .sparse_ids = !graph.sparse_ids.empty(),
                              .listed_edges = std::ssize(graph.edges)};
  report.cut_edges = std::ranges::count_if(
      graph.edges, [&](const Edge& edge) { return owners[edge.source] != owners[edge.target]; });
  const double edges = std::max<size_t>(renumbering.edges.old_ids.size(), 1);
  for (size_t i = 0; i < shares.size(); ++i) {
    const GraphPartitionReport::Part part{std::ssize(renumbering.nodes.OldIn(i)),
                                          std::ssize(renumbering.edges.OldIn(i)), shares[i]};
    report.parts.push_back(part);
    if (part.share == 0) continue;
    report.node_imbalance = std::max(report.node_imbalance, part.nodes / part.share / graph.nodes);
    report.edge_imbalance = std::max(report.edge_imbalance, part.edges / part.share / edges);
  }
  return report;
}

}  // namespace

absl::StatusOr<GraphPartitionReport> PartitionGraph(const GraphPartitionOptions& options) {
  RF_ASSIGN_OR_RETURN(const std::vector<double> shares, SharesOf(options));
  RF_RETURN_IF_ERROR(CheckGraphOptions(options));
  OutputFolder out(options);
  RF_RETURN_IF_ERROR(out.Claim());

  EdgeListHooks hooks{BeginStep(options, "reading the edges")};
  if (options.method == CutMethod::kMetis) {
    hooks.check_size = [](int64_t edges) { return CheckMetisCanTake(0, edges); };
  }
  RF_ASSIGN_OR_RETURN(const InputGraph graph, InputGraph::Load(options, hooks));
  RF_ASSIGN_OR_RETURN(const Owners owners,
                      Annotate(Cut(options, graph, shares), "cutting ", Quote(options.edges)));
  BeginStep(options, "renumbering");
  const Renumbering renumbering(graph, owners, static_cast<int>(shares.size()), options.undirected);
  GraphPartitionReport report = Summarize(graph, owners, renumbering, shares);
  RF_ASSIGN_OR_RETURN(report.config, out.Write(graph, renumbering));
  return report;
}

}  // namespace rowfleet
