#include "rowfleet/graph_partition.h"

#include <algorithm>
#include <numeric>

#include "partition/graph/output/output_folder.h"
#include "partition/graph/output/write_parts.h"
#include "partition/graph/stream/stream_cut.h"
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
  for (const auto& [type, count] : options.nodes_by_type) {
    if (count < 0) return InvalidArgument("there cannot be ", count, " nodes of ", Quote(type));
  }
  return absl::OkStatus();
}

CutMethod ChooseMethod(const InputGraph& graph, PartitionJob& job) {
  if (job.options.method != CutMethod::kMetis) return job.options.method;
  // A limit that the user has given must hold for any graph.
  const uint64_t bytes_each = job.options.max_memory != 0 ? kMostMetisBytes : kUsualMetisBytes;
  if (std::max(graph.nodes, graph.listed_edges) <= kMostForMetis &&
      job.CheckMemory(graph.nodes + graph.listed_edges + graph.bytes() / bytes_each, bytes_each)
          .ok()) {
    return CutMethod::kMetis;
  }
  constexpr const char* kNotice =
      "the graph is too large for METIS here, so it is cut by streaming";
  job.BeginStep(kNotice);
  job.notes.emplace_back(kNotice);
  return CutMethod::kStream;
}

absl::StatusOr<Owners> CutGraph(const InputGraph& graph, const NodeWeights& weights,
                                const std::vector<double>& shares, CutMethod method,
                                PartitionJob& job) {
  RF_ASSIGN_OR_RETURN(const Policy ranges,
                      Policy::Range(graph.nodes, static_cast<int>(shares.size()), shares));
  std::vector<int64_t> sizes;
  std::vector<double> exact_shares;  // A part that is too small for one node gets nothing.
  for (int part = 0; part < ranges.partitions(); ++part) {
    sizes.push_back(ranges.RowsIn(part));
    exact_shares.push_back(1.0 * sizes.back() / graph.nodes);
  }
  if (method == CutMethod::kStream) return CutByStreaming(graph, weights, exact_shares, job);
  job.BeginStep(method == CutMethod::kMetis ? "cutting with METIS" : "cutting at random");
  if (method == CutMethod::kRandom) return CutAtRandom(sizes, job.options.seed);
  RF_ASSIGN_OR_RETURN(const Adjacency adjacency, Adjacency::Of(graph));
  return CutWithMetis(adjacency, weights, exact_shares, job.options.seed);
}

// The largest ratio of what a part has to its share of the total.
double ImbalanceOf(const std::vector<double>& loads, const std::vector<double>& shares) {
  const double total = std::max(std::accumulate(loads.begin(), loads.end(), 0.0), 1.0);
  double most = 0;
  for (size_t part = 0; part < shares.size(); ++part) {
    if (shares[part] > 0) most = std::max(most, loads[part] / shares[part] / total);
  }
  return most;
}

absl::StatusOr<Owners> CutAndWeigh(const InputGraph& graph, const std::vector<double>& shares,
                                   PartitionJob& job, GraphPartitionReport& report) {
  RF_ASSIGN_OR_RETURN(const NodeWeights weights, NodeWeights::Of(graph, job));
  RF_ASSIGN_OR_RETURN(Owners owners, CutGraph(graph, weights, shares, report.method, job));
  for (size_t constraint = 0; constraint < weights.constraints(); ++constraint) {
    std::vector<double> loads(shares.size());
    for (int64_t node = 0; node < graph.nodes; ++node)
      loads[owners[node]] += weights.At(node)[constraint];
    report.imbalance[weights.names[constraint]] = ImbalanceOf(loads, shares);
  }
  return owners;
}

void Summarize(const InputGraph& graph, const Renumbering& ids, const std::vector<double>& shares,
               GraphPartitionReport& report) {
  report.nodes = graph.nodes;
  report.listed_edges = graph.listed_edges;
  report.cut_edges = ids.cut_edges;
  std::vector<double> nodes;
  std::vector<double> edges;
  for (size_t part = 0; part < shares.size(); ++part) {
    report.parts.push_back({ids.nodes.CountIn(part), ids.edges.CountIn(part), shares[part]});
    nodes.push_back(report.parts.back().nodes);
    edges.push_back(report.parts.back().edges);
  }
  report.node_imbalance = ImbalanceOf(nodes, shares);
  report.edge_imbalance = ImbalanceOf(edges, shares);
  for (const NodeType& type : graph.node_types) {
    report.node_types[type.name] = type.count();
    report.sparse_ids |= !type.nodes.is_plain();
  }
  for (size_t type = 0; type < graph.edge_types.size(); ++type)
    report.edge_types[graph.edge_types[type].name] = ids.edges.starts(type).back();
}

absl::StatusOr<GraphPartitionReport> CutAndWrite(const std::vector<double>& shares,
                                                 const std::string& folder, PartitionJob& job) {
  RF_ASSIGN_OR_RETURN(const InputGraph graph, InputGraph::Load(job));
  if (graph.nodes == 0) return InvalidArgument("the graph has no nodes");
  // For writing: an owner, a new id, and a place in a halo, whose list may double as it grows.
  RF_RETURN_IF_ERROR(job.CheckMemory(graph.nodes, 28 + graph.bytes() / graph.nodes));
  GraphPartitionReport report{.method = ChooseMethod(graph, job)};
  RF_ASSIGN_OR_RETURN(Owners owners, CutAndWeigh(graph, shares, job, report));
  job.BeginStep("renumbering");
  RF_ASSIGN_OR_RETURN(const Renumbering ids,
                      Renumbering::Of(graph, std::move(owners), shares.size()));
  Summarize(graph, ids, shares, report);
  RF_RETURN_IF_ERROR(WritePartitionedGraph(graph, ids, report.method, folder, job));
  report.notes = std::move(job.notes);
  job.BeginStep("waiting for the disk");
  return report;
}

}  // namespace

std::string_view NameOf(CutMethod method) {
  if (method == CutMethod::kMetis) return "metis";
  return method == CutMethod::kRandom ? "random" : "stream";
}

absl::StatusOr<GraphPartitionReport> PartitionGraph(const GraphPartitionOptions& options) {
  RF_ASSIGN_OR_RETURN(const std::vector<double> shares, SharesOf(options));
  RF_RETURN_IF_ERROR(CheckGraphOptions(options));
  OutputFolder out(options.out);
  RF_RETURN_IF_ERROR(out.Claim());
  absl::StatusOr<GraphPartitionReport> report;
  {
    PartitionJob job{options, Scratch(out.draft() + "scratch")};
    report = CutAndWrite(shares, out.draft(), job);
    RF_RETURN_IF_ERROR(job.scratch.WithUsersNames(report.status()));
  }
  RF_ASSIGN_OR_RETURN(report->config, out.Publish(options.name + ".json"));
  return report;
}

}  // namespace rowfleet
