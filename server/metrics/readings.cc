#include "server/metrics/readings.h"

#include "absl/strings/ascii.h"
#include "base/system_memory.h"
#include "server/control/controller.h"
#include "server/storage/keyed_row_store.h"
#include "server/storage/table_meter.h"

namespace rowfleet {
namespace {

std::string NameOfOperation(uint64_t key) {
  if (key == kSameHostPullKey) return "same_host_pull";
  const std::string name(
      v1::RowsRequest::Operation_Name(static_cast<v1::RowsRequest::Operation>(key)));
  return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
}

v1::Readings::Keys ReadKeyCounts(const KeyedRowStore& store) {
  const KeyCounters counters = store.counters();
  v1::Readings::Keys keys;
  keys.set_keys(store.key_count());
  keys.set_admissions(counters.admissions);
  keys.set_evictions(counters.evictions);
  keys.set_expirations(counters.expirations);
  return keys;
}

}  // namespace

v1::Readings TakeReadings(const ReplicaManager& manager, const ControllerHost& controller_host) {
  v1::Readings readings;
  readings.set_resident_bytes(ResidentBytes());
  const std::shared_ptr<PartitionReplica> replica = manager.assignment().replica;
  if (replica == nullptr) return readings;
  if (const ReplicatedLog* log = replica->log())
    readings.set_failovers(log->replication_state().takeovers);
  for (const Shard::TablePtr& table : replica->state().shard().Tables()) {
    v1::Readings::Table& read = *readings.add_tables();
    read.set_id(Raw(table->id));
    read.set_name(table->spec.name);
    read.set_bytes(table->store->bytes());
    if (const KeyedRowStore* keyed = table->store->keyed())
      *read.mutable_keys() = ReadKeyCounts(*keyed);
    for (auto& [key, traffic] : table->meter->Read()) {
      (*read.mutable_traffic())[NameOfOperation(key)] = std::move(traffic);
    }
  }
  if (const auto controller = controller_host.Find(Generation::kNone); controller.ok()) {
    *readings.mutable_jobs() = (*controller)->sessions().Read();
    if (!manager.server().options.checkpoint_dir.empty())
      *readings.mutable_checkpoints() = (*controller)->catalogue().saver().Read();
  }
  return readings;
}

}  // namespace rowfleet
