#include <cstdio>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "cli/json_output.h"
#include "cli/planning/commands.h"
#include "cli/progress_line.h"
#include "cli/text_table.h"

namespace rowfleet {
namespace {

absl::StatusOr<GraphPartitionReport> PartitionWithProgress(PartitionFlags& flags) {
  ProgressLine progress;
  if (!flags.quiet) {
    flags.options.on_progress = [&](std::string_view step, double done) {
      progress.Set(step, done);
    };
  }
  // METIS prints its complaints on standard output, where the report is to go.
  const UniqueFd output(dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  absl::StatusOr<GraphPartitionReport> report = PartitionGraph(flags.options);
  std::fflush(stdout);
  dup2(output.get(), STDOUT_FILENO);
  return report;
}

Json ReportToJson(const GraphPartitionReport& report) {
  Json parts;
  for (const GraphPartitionReport::Part& part : report.parts) {
    parts.push_back({{"nodes", part.nodes}, {"edges", part.edges}, {"share", part.share}});
  }
  return {{"config", report.config},
          {"nodes", report.nodes},
          {"sparse_ids", report.sparse_ids},
          {"edges", report.listed_edges},
          {"cut", report.cut_edges},
          {"node_imbalance", report.node_imbalance},
          {"edge_imbalance", report.edge_imbalance},
          {"imbalance", report.imbalance},
          {"node_types", report.node_types},
          {"edge_types", report.edge_types},
          {"method", NameOf(report.method)},
          {"notes", report.notes},
          {"parts", parts}};
}

void PrintReport(const GraphPartitionReport& report) {
  TextRows rows = {{"PART", "SHARE", "NODES", "EDGES"}};
  for (const GraphPartitionReport::Part& part : report.parts) {
    rows.push_back({Cat(rows.size() - 1), absl::StrFormat("%.1f%%", 100 * part.share),
                    Cat(part.nodes), Cat(part.edges)});
  }
  for (const std::string& note : report.notes) std::cout << note << '\n';
  std::cout
      << '\n'
      << FormatTable(rows)
      << absl::StrFormat(
             "\nnodes    %d%s\ncut      %d of %d edges (%.1f%%)\n"
             "balance  the fullest part has %.3f times its share of nodes, and %.3f of edges\n",
             report.nodes, report.sparse_ids ? ", the ids that occur" : "", report.cut_edges,
             report.listed_edges,
             100.0 * report.cut_edges / std::max<int64_t>(report.listed_edges, 1),
             report.node_imbalance, report.edge_imbalance);
  for (const auto& [name, imbalance] : report.imbalance) {
    if (name != "nodes" && name != "edges")
      std::cout << absl::StrFormat("         and %.3f of %s\n", imbalance, name);
  }
  std::cout << "serve it with --part-config " << report.config << '\n';
}

}  // namespace

absl::Status RunPartition(PartitionFlags flags) {
  RF_ASSIGN_OR_RETURN(const GraphPartitionReport report, PartitionWithProgress(flags));
  flags.json ? PrintJson(ReportToJson(report)) : PrintReport(report);
  return absl::OkStatus();
}

}  // namespace rowfleet
