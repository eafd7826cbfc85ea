#include "cli/status/report.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "cli/text_table.h"
#include "net/host/copy_placement.h"
#include "net/wire/table_codec.h"

namespace rowfleet {
namespace {

Json DescribeServer(const FleetSnapshot& snapshot, int id) {
  const absl::StatusOr<v1::ServerInfo>& info = snapshot.servers[id];
  const int partition = snapshot.fleet.PartitionOf(id);
  const std::string address = snapshot.fleet.servers[id].ToString();
  std::string failure = MessageOf(info.status());
  if (!info.ok()) failure.erase(0, failure.find(": ") + 2);  // Drops the server's name.
  Json server = {
      {"id", id},         {"address", address}, {"pid", nullptr},    {"partition", partition},
      {"state", "down"},  {"lag", nullptr},     {"device", nullptr}, {"bytes", nullptr},
      {"detail", failure}};
  if (!info.ok()) return server;
  server["pid"] = info->pid();
  server["device"] = info->device();
  server["bytes"] = info->shard_bytes();
  const v1::ServerInfo* primary = snapshot.PrimaryOf(partition);
  if (primary != nullptr && primary->lags().contains(id)) server["lag"] = primary->lags().at(id);
  if (primary == &*info) {
    server["state"] = "primary";
    server["lag"] = 0;
  } else if (snapshot.IsInSync(id)) {
    server["state"] = "backup";
  } else if (snapshot.IsLost(partition)) {
    server["detail"] = "restarted empty: its rows are lost";
  } else {
    server["state"] = "syncing";
    server["detail"] = info->missing_bytes() > 0
                           ? Cat(FormatBytes(info->missing_bytes()), " yet to be copied")
                       : primary != nullptr ? "waiting for its primary"
                                            : "waiting for the rest of the fleet";
  }
  for (const v1::ServerInfo::StuckHandler& stuck : info->stuck_handlers()) {
    const std::string before = server["detail"].get<std::string>();
    server["detail"] = Cat(before, before.empty() ? "" : "; ", "the ", stuck.kind(), " handler ",
                           stuck.handler(), " of table ", Quote(stuck.table()),
                           " has not returned for ", static_cast<int64_t>(stuck.seconds()), " s");
  }
  return server;
}

// Lists what each server holds of the graph's structure.
Json DescribeGraphCopies(const FleetSnapshot& snapshot) {
  Json copies = Json::array();
  for (const absl::StatusOr<v1::ServerInfo>& info : snapshot.servers) {
    if (!info.ok() || !info->has_graph()) continue;
    const v1::ServerInfo::Graph& graph = info->graph();
    copies.push_back({{"graph", graph.name()},
                      {"server", info->server_id()},
                      {"partition", info->partition()},
                      {"state", graph.state()},
                      {"edges", graph.state() == "loaded" ? Json(graph.edges()) : Json()},
                      {"bytes", graph.bytes()},
                      {"detail", graph.error()}});
  }
  return copies;
}

// Lists the table's device in each partition, with null for a partition that has no primary.
Json DevicesOf(const v1::Table& table, const FleetSnapshot& snapshot) {
  Json devices = Json::array();
  for (int partition = 0; partition < snapshot.fleet.partitions(); ++partition) {
    const v1::ServerInfo* server = snapshot.PrimaryOf(partition);
    const bool known = server != nullptr && server->table_devices().contains(table.id());
    devices.push_back(known ? Json(server->table_devices().at(table.id())) : Json());
  }
  return devices;
}

// The size of the arrays that the table's push handler keeps.
int64_t StateBytesOf(const v1::Table& table, int64_t rows) {
  int64_t bytes = 0;
  for (const v1::Table::State& state : table.state()) {
    Shape shape(state.row_shape().begin(), state.row_shape().end());
    shape.insert(shape.begin(), rows);
    bytes += ByteSize(static_cast<DType>(state.dtype()), shape).value_or(0);
  }
  return bytes;
}

// `rows` is unknown for a keyed table while one of its partitions has no primary.
Json DescribeTableAt(const v1::Table& table, TableSpec spec, std::optional<int64_t> rows,
                     const FleetSnapshot& snapshot) {
  const auto if_known = [&](int64_t value) { return rows ? Json(value) : Json(); };
  spec.shape[0] = rows.value_or(0);
  const int64_t bytes = ByteSize(spec.dtype, spec.shape).value_or(0);
  const int64_t state_bytes = StateBytesOf(table, spec.shape[0]);
  Json shape = spec.shape;
  shape[0] = if_known(spec.shape[0]);
  return {{"name", spec.name},
          {"dtype", NameOf(spec.dtype)},
          {"shape", shape},
          {"policy", spec.policy},
          {"push_handler", spec.push_handler.name},
          {"pull_handler", spec.pull_handler.name},
          {"devices", DevicesOf(table, snapshot)},
          {"bytes", if_known(bytes)},
          {"state_bytes", if_known(state_bytes)},
          {"total_bytes", if_known(bytes + state_bytes)}};
}

Json DescribeKeysOf(const std::string& name, const KeyedOptions& keyed,
                    const std::optional<v1::Readings::Table>& totals) {
  const auto if_known = [&](uint64_t value) { return totals ? Json(value) : Json(); };
  const v1::Readings::Table read = totals.value_or(v1::Readings::Table());
  return {{"name", name},
          {"keys", if_known(read.keys().keys())},
          {"capacity", keyed.capacity ? Json(*keyed.capacity) : Json()},
          {"admit_after", keyed.admit_after},
          {"evict", keyed.evict == Eviction::kLru ? "lru" : "lfu"},
          {"ttl", keyed.ttl ? Json(*keyed.ttl) : Json()},
          {"admissions", if_known(read.keys().admissions())},
          {"evictions", if_known(read.keys().evictions())},
          {"expirations", if_known(read.keys().expirations())},
          {"memory_bytes", if_known(read.bytes())}};
}

std::string ToCell(const std::string& key, const Json& value) {
  constexpr size_t kLongestHandler = 40;
  if (value.is_null()) return "-";
  if (key.starts_with("bytes") || key.ends_with("_bytes"))
    return FormatBytes(value.get<uint64_t>());
  if (value.is_number_float()) {
    return absl::StrFormat("%.*f", value < 10 ? 2 : 0, value.get<double>());
  }
  if (key == "devices") {
    std::string list;
    for (const Json& device : value) list += (list.empty() ? "" : ",") + ToCell("", device);
    const bool alike = std::ranges::count(value, value.front()) == std::ssize(value);
    return alike ? ToCell("", value.front()) : list;
  }
  if (!value.is_string()) return value.dump();
  std::string text = value.get<std::string>();
  if (!key.ends_with("_handler")) return text;
  // An expression may have several lines.
  std::ranges::replace_if(
      text, [](char c) { return !absl::ascii_isprint(c); }, ' ');
  return text.size() <= kLongestHandler ? text : text.substr(0, kLongestHandler - 3) + "...";
}

// Formats a list of objects as a table with a column for each key. All objects have the same keys.
std::string ToText(const Json& objects) {
  TextRows rows(1);
  for (const auto& field : objects.front().items()) rows[0].push_back(field.key());
  for (const Json& object : objects) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const auto& field : object.items()) row.push_back(ToCell(field.key(), field.value()));
  }
  return FormatTable(rows);
}

}  // namespace

absl::StatusOr<Json> DescribeFleet(const FleetSnapshot& snapshot, const Activity& activity) {
  Json report = {
      {"servers", Json::array()}, {"tables", Json::array()}, {"keyed_tables", Json::array()}};
  for (int id = 0; id < snapshot.fleet.size(); ++id) {
    report["servers"].push_back(DescribeServer(snapshot, id));
  }
  report["graph"] = DescribeGraphCopies(snapshot);
  report["warnings"] = Json::array();
  const std::string shared_hosts = DescribeSharedHosts(snapshot.fleet);
  if (!shared_hosts.empty()) report["warnings"].push_back(shared_hosts);
  if (!snapshot.tables.ok()) return report;
  for (const v1::Table& table : snapshot.tables->tables()) {
    RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(table.spec()));
    std::optional<int64_t> rows = spec.shape[0];
    if (spec.keyed) {
      const std::optional<v1::Readings::Table> totals = activity.TotalsOf(table.id(), snapshot);
      report["keyed_tables"].push_back(DescribeKeysOf(spec.name, *spec.keyed, totals));
      rows = totals ? std::optional<int64_t>(totals->keys().keys()) : std::nullopt;
    }
    report["tables"].push_back(DescribeTableAt(table, spec, rows, snapshot));
  }
  return report;
}

std::string FormatReport(const Json& report, const FleetSnapshot& snapshot) {
  std::string text = ToText(report["servers"]);
  if (report["tables"].empty()) {
    text += snapshot.tables.ok() ? "\nno tables\n" : "\nthe tables are unknown\n";
  }
  for (const char* key : {"tables", "keyed_tables", "graph", "traffic", "barriers"}) {
    if (report.contains(key) && !report[key].empty()) text += "\n" + ToText(report[key]);
  }
  if (report.contains("checkpoints") && !report["checkpoints"].is_null())
    text += "\n" + ToText(Json::array({report["checkpoints"]}));
  for (const Json& warning : report["warnings"]) {
    text += Cat("\nwarning: ", warning.get<std::string>(), "\n");
  }
  return text;
}

}  // namespace rowfleet
