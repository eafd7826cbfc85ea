#include "server/metrics/exposition.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>

#include "base/status.h"
#include "base/time.h"
#include "server/metrics/readings.h"

namespace rowfleet {
namespace {

class Exposition {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  explicit Exposition(Labels common) : common_(std::move(common)) {}

  void Gauge(const char* name, const char* help, auto value, const Labels& labels = {}) {
    Add(name, help, prometheus::MetricType::Gauge, labels).gauge.value = static_cast<double>(value);
  }

  void Counter(const char* name, const char* help, uint64_t value, const Labels& labels = {}) {
    Add(name, help, prometheus::MetricType::Counter, labels).counter.value =
        static_cast<double>(value);
  }

  void Latencies(const char* name, const char* help, const v1::Traffic& traffic,
                 const Labels& labels = {}) {
    auto& histogram = Add(name, help, prometheus::MetricType::Histogram, labels).histogram;
    histogram.sample_count = traffic.calls();
    histogram.sample_sum = traffic.seconds();
    uint64_t so_far = 0;
    for (int i = 0; i < std::ssize(kLatencyBounds); ++i) {
      if (i < traffic.latencies_size()) so_far += traffic.latencies(i);
      histogram.bucket.push_back({so_far, kLatencyBounds[i]});
    }
    histogram.bucket.push_back({traffic.calls(), std::numeric_limits<double>::infinity()});
  }

  std::string ToText() && {
    std::vector<prometheus::MetricFamily> families;
    for (auto& [name, family] : families_) families.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  prometheus::ClientMetric& Add(const char* name, const char* help, prometheus::MetricType type,
                                const Labels& labels) {
    prometheus::MetricFamily& family = families_[name];
    if (family.metric.empty()) family = {Cat("rowfleet_", name), help, type, {}};
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = common_;
    metric.label.insert(metric.label.end(), labels.begin(), labels.end());
    return metric;
  }

  const Labels common_;
  std::map<std::string, prometheus::MetricFamily> families_;
};

void ExposeKeys(const v1::Readings::Keys& keys, const Exposition::Labels& labels, Exposition& out) {
  out.Gauge("table_keys", "This server's keys of a keyed table.", keys.keys(), labels);
  out.Counter("key_admissions_total", "Keys that have been given a row.", keys.admissions(),
              labels);
  out.Counter("key_evictions_total", "Keys that have been removed for the capacity.",
              keys.evictions(), labels);
  out.Counter("key_expirations_total", "Keys that have been removed for the ttl.",
              keys.expirations(), labels);
}

void ExposeTable(const v1::Readings::Table& table, Exposition& out) {
  out.Gauge("table_bytes", "This server's rows and handler state.", table.bytes(),
            {{"table", table.name()}});
  if (table.has_keys()) ExposeKeys(table.keys(), {{"table", table.name()}}, out);
  for (const auto& [operation, traffic] : table.traffic()) {
    const Exposition::Labels labels = {{"table", table.name()}, {"operation", operation}};
    out.Counter("rows_total", "Ids in requests that succeeded.", traffic.rows(), labels);
    out.Counter("bytes_total", "Bytes of rows in those requests, or in their replies.",
                traffic.bytes(), labels);
    out.Counter("request_errors_total", "Requests that failed.", traffic.errors(), labels);
    out.Latencies("request_seconds", "From reading a request to its last reply.", traffic, labels);
  }
}

void ExposeReplication(const v1::ServerInfo& info, const v1::Readings& readings, Exposition& out) {
  out.Gauge("in_sync", "1 for a primary, and for a backup that could take over.", IsInSync(info));
  out.Gauge("sync_missing_bytes", "What it has yet to be sent as it joins.", info.missing_bytes());
  out.Counter("failovers_total", "Times that it has taken its partition over.",
              readings.failovers());
  const bool is_primary = info.state() == v1::ServerInfo::STATE_SERVING;
  out.Gauge("primary", "1 while it serves its partition.", is_primary);
  if (!is_primary) return;
  out.Gauge("copies_in_sync", "Of its partition, with its own.", info.in_sync_size());
  for (const auto& [backup, lag] : info.lags()) {
    out.Gauge("replication_lag_entries", "Entries that a backup has yet to apply.", lag,
              {{"backup", Cat(backup)}});
  }
}

void ExposeJobs(const v1::Readings::Jobs& jobs, Exposition& out) {
  int waiting = 0;
  double longest = 0;
  for (const v1::Readings::Barrier& barrier : jobs.barriers()) {
    waiting += barrier.waiting();
    longest = std::max(longest, barrier.seconds());
  }
  out.Gauge("clients", "Clients of the fleet.", jobs.clients());
  out.Gauge("barrier_waiters", "Members that wait at a barrier.", waiting);
  out.Gauge("barrier_longest_wait_seconds", "Of those that still wait.", longest);
  out.Latencies("barrier_wait_seconds", "From a member's arrival to its release.",
                jobs.barrier_waits());
}

void ExposeCheckpoints(const v1::Readings::Checkpoints& checkpoints, Exposition& out) {
  const v1::SaveRecord& record = checkpoints.record();
  out.Counter("checkpoint_failures_total", "Saves that have failed.", record.failures());
  out.Gauge("checkpoint_failures_in_a_row", "Since a save last succeeded.",
            record.failures_in_a_row());
  out.Gauge("checkpoint_saving_seconds", "Of the save that is under way, or 0.",
            checkpoints.saving_seconds());
  out.Gauge("checkpoint_last_success_timestamp_seconds",
            "When a save last succeeded or found nothing changed, or 0.",
            ToSeconds(Duration(record.succeeded_unix_ms())));
  if (!record.has_last()) return;
  out.Gauge("checkpoint_number", "Of the last good checkpoint.", record.last().number());
  out.Gauge("checkpoint_age_seconds", "Of the last good checkpoint.", checkpoints.age_seconds());
  out.Gauge("checkpoint_bytes", "Of the last good checkpoint.", record.last().bytes());
}

}  // namespace

std::string FormatMetrics(const v1::ServerInfo& info, const v1::Readings& readings) {
  Exposition out({{"server", Cat(info.server_id())}, {"partition", Cat(info.partition())}});
  out.Gauge("build_info", "Always 1.", 1, {{"release", info.release()}});
  out.Gauge("resident_bytes", "The process's memory, with its tables.", readings.resident_bytes());
  for (const v1::Readings::Table& table : readings.tables()) ExposeTable(table, out);
  out.Gauge("stuck_handlers", "Tables' custom handlers that have not returned for seconds.",
            info.stuck_handlers_size());
  ExposeReplication(info, readings, out);
  if (readings.has_jobs()) ExposeJobs(readings.jobs(), out);
  if (readings.has_checkpoints()) ExposeCheckpoints(readings.checkpoints(), out);
  return std::move(out).ToText();
}

}  // namespace rowfleet
