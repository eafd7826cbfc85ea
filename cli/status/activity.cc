#include "cli/status/activity.h"

#include "net/rpc/fleet_channels.h"

namespace rowfleet {
namespace {

struct Growth {
  void Add(const v1::Traffic& now, const v1::Traffic& before) {
    if (now.calls() < before.calls()) return Add(now, {});  // The counters were reset.
    calls += static_cast<double>(now.calls() - before.calls());
    rows += static_cast<double>(now.rows() - before.rows());
    bytes += static_cast<double>(now.bytes() - before.bytes());
    errors += static_cast<double>(now.errors()) - static_cast<double>(before.errors());
    seconds += now.seconds() - before.seconds();
  }

  double calls = 0;
  double rows = 0;
  double bytes = 0;
  double errors = 0;
  double seconds = 0;
};

using Growths = std::map<std::pair<std::string, std::string>, Growth>;  // By table and operation.

void AddGrowths(const v1::Readings& now, const v1::Readings& before, Growths& growths) {
  std::map<std::pair<uint64_t, std::string>, v1::Traffic> known;
  for (const v1::Readings::Table& table : before.tables()) {
    for (const auto& [operation, traffic] : table.traffic())
      known[{table.id(), operation}] = traffic;
  }
  for (const v1::Readings::Table& table : now.tables()) {
    for (const auto& [operation, traffic] : table.traffic()) {
      growths[{table.name(), operation}].Add(traffic, known[{table.id(), operation}]);
    }
  }
}

}  // namespace

Activity Activity::Take(const FleetSnapshot& snapshot, const Credentials& credentials) {
  std::vector<int> heard;
  for (int id = 0; id < snapshot.fleet.size(); ++id) {
    if (snapshot.servers[id].ok()) heard.push_back(id);
  }
  Activity activity{Clock::now()};
  auto readings =
      FleetChannels(snapshot.fleet, credentials)
          .Ask(heard, methods::kRead, {v1::ReadingsRequest()}, {After(std::chrono::seconds(2))});
  for (size_t i = 0; i < heard.size(); ++i) {
    if (!readings[i].ok()) continue;
    activity.servers[snapshot.servers[heard[i]]->incarnation()] = *std::move(readings[i]);
  }
  return activity;
}

std::optional<v1::Readings::Table> Activity::TotalsOf(uint64_t table_id,
                                                      const FleetSnapshot& snapshot) const {
  v1::Readings::Table totals;
  v1::Readings::Keys& keys = *totals.mutable_keys();
  for (int partition = 0; partition < snapshot.fleet.partitions(); ++partition) {
    const v1::ServerInfo* primary = snapshot.PrimaryOf(partition);
    if (primary == nullptr || !servers.contains(primary->incarnation())) return std::nullopt;
    const auto& tables = servers.at(primary->incarnation()).tables();
    const auto part = std::find_if(tables.begin(), tables.end(),
                                   [&](const auto& table) { return table.id() == table_id; });
    if (part == tables.end()) return std::nullopt;
    totals.set_bytes(totals.bytes() + part->bytes());
    keys.set_keys(keys.keys() + part->keys().keys());
    keys.set_admissions(keys.admissions() + part->keys().admissions());
    keys.set_evictions(keys.evictions() + part->keys().evictions());
    keys.set_expirations(keys.expirations() + part->keys().expirations());
  }
  return totals;
}

Json Activity::Barriers() const {
  Json barriers = Json::array();
  for (const auto& [incarnation, readings] : servers) {
    for (const v1::Readings::Barrier& barrier : readings.jobs().barriers()) {
      barriers.push_back({{"job", barrier.job()},
                          {"role", barrier.role().empty() ? Json() : Json(barrier.role())},
                          {"at_barrier", barrier.waiting()},
                          {"seconds", barrier.seconds()},
                          {"waiting_for", barrier.missing()}});
    }
  }
  return barriers;
}

Json Activity::Checkpoints() const {
  for (const auto& [incarnation, readings] : servers) {
    if (!readings.has_checkpoints()) continue;
    const v1::Readings::Checkpoints& read = readings.checkpoints();
    const v1::SaveRecord& record = read.record();
    const auto if_saved = [&](const Json& value) { return record.has_last() ? value : Json(); };
    return {{"last_checkpoint", if_saved(record.last().name())},
            {"age_seconds", if_saved(read.age_seconds())},
            {"bytes", if_saved(record.last().bytes())},
            {"automatic", if_saved(record.last().automatic())},
            {"saving_seconds", read.has_saving_seconds() ? Json(read.saving_seconds()) : Json()},
            {"failures", record.failures()},
            {"failures_in_a_row", record.failures_in_a_row()},
            {"error", record.last_error()}};
  }
  return nullptr;
}

Json Activity::TrafficSince(const Activity& earlier) const {
  Growths growths;
  for (const auto& [incarnation, readings] : servers) {
    const auto before = earlier.servers.find(incarnation);
    if (before != earlier.servers.end()) AddGrowths(readings, before->second, growths);
  }
  const double span = std::chrono::duration<double>(time - earlier.time).count();
  Json traffic = Json::array();
  for (const auto& [key, growth] : growths) {
    const Json mean = growth.calls > 0 ? Json(1000 * growth.seconds / growth.calls) : Json();
    traffic.push_back({{"table", key.first},
                       {"operation", key.second},
                       {"requests_per_s", growth.calls / span},
                       {"rows_per_s", growth.rows / span},
                       {"bytes_per_s", growth.bytes / span},
                       {"errors_per_s", std::max(growth.errors, 0.0) / span},
                       {"mean_ms", mean}});
  }
  return traffic;
}

}  // namespace rowfleet
