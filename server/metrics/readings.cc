#include "server/metrics/readings.h"

#include "absl/strings/ascii.h"
#include "base/system_memory.h"
#include "server/leader.h"
#include "server/metrics/table_meter.h"

namespace rowfleet {
namespace {

std::string NameOfOperation(uint64_t key) {
  if (key == kSameHostPullKey) return "same_host_pull";
  const std::string name(
      v1::RowsRequest::Operation_Name(static_cast<v1::RowsRequest::Operation>(key)));
  return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
}

}  // namespace

v1::Readings TakeReadings(const Node& node, const Leadership& leadership) {
  v1::Readings readings;
  readings.set_resident_bytes(ResidentBytes());
  const std::shared_ptr<Copy> copy = node.place().copy;
  if (copy == nullptr) return readings;
  if (const ReplicatedLog* log = copy->log()) readings.set_failovers(log->standing().takeovers);
  for (const Shard::TablePtr& table : copy->state().shard().Tables()) {
    v1::Readings::Table& read = *readings.add_tables();
    read.set_id(Raw(table->id));
    read.set_name(table->spec.name);
    read.set_bytes(table->bytes());
    for (auto& [key, traffic] : table->meter->Read()) {
      (*read.mutable_traffic())[NameOfOperation(key)] = std::move(traffic);
    }
  }
  if (const auto leader = leadership.Find(Generation::kNone); leader.ok()) {
    *readings.mutable_jobs() = (*leader)->sessions().Read();
  }
  return readings;
}

}  // namespace rowfleet
