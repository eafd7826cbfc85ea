#include "cli/bench/report.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "base/thread_pool.h"
#include "cli/text_table.h"

namespace rowfleet {
namespace {

double Ratio(const BenchReport::Line& line) {
  return line.times.product_seconds / line.times.floor_seconds;
}

double GigabytesPerSecond(const BenchReport::Line& line, size_t width) {
  return static_cast<double>(line.rows * width * sizeof(float)) / line.times.product_seconds / 1e9;
}

uint64_t Overhead(const ServerCost& server) {
  return server.peak_bytes - std::min(server.peak_bytes, server.shard_bytes);
}

std::string FormatSave(const BenchReport::Save& save) {
  const double increment =
      static_cast<double>(save.increment_bytes) / static_cast<double>(save.bytes);
  return FormatTable({{"save of", "takes", "longest push", "rate of pushes", "increment after 1%"},
                      {FormatBytes(save.bytes), absl::StrFormat("%.2f s", save.seconds),
                       absl::StrFormat("%.3f s", save.longest_push_seconds),
                       absl::StrFormat("%.0f%% of usual", save.push_rate_kept * 100),
                       absl::StrFormat("%.2f%% of the bytes", increment * 100)}});
}

std::string FormatCrowd(const BenchReport::Crowd& crowd) {
  return Cat(
      crowd.clients, " processes push 2 rows at a time, with a backup, ", UsableCores(),
      " cores here; every count is exact\n\n",
      FormatTable({{"pushes a second", "longest push", "at SIGKILL", "most threads in a server"},
                   {absl::StrFormat("%.0f", crowd.pushes_per_second),
                    absl::StrFormat("%.3f s", crowd.longest_push_seconds),
                    absl::StrFormat("%.3f s", crowd.pause_seconds), Cat(crowd.most_threads)}}));
}

}  // namespace

std::string BenchReport::ToText() const {
  if (crowd) return FormatCrowd(*crowd);
  TextRows speeds = {{"operation", "path", "rows", "ms", "GB/s", "floor", "floor ms", "ratio"}};
  for (const Line& line : lines) {
    speeds.push_back({line.operation, line.path, Cat(line.rows),
                      absl::StrFormat("%.4g", line.times.product_seconds * 1e3),
                      absl::StrFormat("%.2f", GigabytesPerSecond(line, width)), line.floor,
                      absl::StrFormat("%.4g", line.times.floor_seconds * 1e3),
                      absl::StrFormat("%.2f", Ratio(line))});
  }
  const std::string text =
      Cat(table_rows, " x ", width, " float32 in ", partitions,
          partitions == 1 ? " partition" : " partitions", ", uniform ids in partition 0, ",
          UsableCores(), " cores here; medians\n\n", FormatTable(speeds));
  TextRows costs = {{"server", "shard", "peak beyond it", "idle CPU"}};
  for (const ServerCost& server : servers) {
    costs.push_back({Cat(costs.size() - 1), FormatBytes(server.shard_bytes),
                     FormatBytes(Overhead(server)),
                     absl::StrFormat("%.2f%% of a core", server.idle_cores * 100)});
  }
  TextRows faults = {{"fault", "of the", "longest pause"}};
  for (const Pause& pause : pauses) {
    faults.push_back({pause.fault, pause.victim, absl::StrFormat("%.3f s", pause.seconds)});
  }
  return Cat(text, servers.empty() ? "" : Cat("\n", FormatTable(costs)),
             pauses.empty() ? "" : Cat("\n", FormatTable(faults)),
             save ? Cat("\n", FormatSave(*save)) : "");
}

std::string BenchReport::ToJson() const {
  using Json = nlohmann::ordered_json;
  Json json = {{"partitions", partitions}, {"rows", table_rows},       {"width", width},
               {"cores", UsableCores()},   {"results", Json::array()}, {"servers", Json::array()}};
  for (const Line& line : lines) {
    json["results"].push_back({{"operation", line.operation},
                               {"path", line.path},
                               {"rows", line.rows},
                               {"ms", line.times.product_seconds * 1e3},
                               {"gb_per_s", GigabytesPerSecond(line, width)},
                               {"floor", line.floor},
                               {"floor_ms", line.times.floor_seconds * 1e3},
                               {"ratio", Ratio(line)}});
  }
  for (const ServerCost& server : servers) {
    json["servers"].push_back({{"shard_bytes", server.shard_bytes},
                               {"peak_overhead_bytes", Overhead(server)},
                               {"idle_cpu_percent", server.idle_cores * 100}});
  }
  for (const Pause& pause : pauses) {
    json["pauses"].push_back(
        {{"fault", pause.fault}, {"victim", pause.victim}, {"seconds", pause.seconds}});
  }
  if (save) {
    json["save"] = {{"bytes", save->bytes},
                    {"seconds", save->seconds},
                    {"longest_push_seconds", save->longest_push_seconds},
                    {"push_rate_kept", save->push_rate_kept},
                    {"increment_bytes", save->increment_bytes}};
  }
  if (crowd) {
    json["crowd"] = {{"clients", crowd->clients},
                     {"pushes_per_second", crowd->pushes_per_second},
                     {"longest_push_seconds", crowd->longest_push_seconds},
                     {"pause_seconds", crowd->pause_seconds},
                     {"most_threads", crowd->most_threads}};
  }
  return json.dump(2) + "\n";
}

}  // namespace rowfleet
