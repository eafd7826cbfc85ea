#include "base/status.h"
#include "cli/compose/files.h"
#include "cli/json_output.h"

namespace rowfleet::compose {
namespace {

constexpr const char* kMonitoringOverride =
    R"(# A dashboard at http://localhost:3000: docker compose -f compose.yaml -f compose.monitoring.yaml up
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:  # Anyone on this host may look, and nobody may log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rowfleet.json
    volumes:
      - ./monitoring/datasource.yaml:/etc/grafana/provisioning/datasources/rowfleet.yaml:ro
      - ./monitoring/provider.yaml:/etc/grafana/provisioning/dashboards/rowfleet.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/rowfleet.json:ro

volumes:
  prometheus:
)";

constexpr const char* kScrapeConfig = R"(global:
  scrape_interval: 5s
scrape_configs:
  - job_name: rowfleet
    static_configs:
      - targets:
)";

constexpr const char* kDataSource = R"(apiVersion: 1
datasources:
  - {name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true}
)";

// Grafana looks a dashboard's uid up in its database, where only a provisioned one is.
constexpr const char* kDashboardProvider = R"(apiVersion: 1
providers:
  - {name: Rowfleet, type: file, options: {path: /etc/grafana/dashboards}}
)";

struct Panel {
  const char* title;
  const char* unit;
  const char* query;
  const char* legend;
};

constexpr const char* kByOperation = "{{table}} {{operation}}";

constexpr Panel kPanels[] = {
    {"Rows per second", "short", "sum by (table, operation) (rate(rowfleet_rows_total[1m]))",
     kByOperation},
    {"Bytes per second", "Bps", "sum by (table, operation) (rate(rowfleet_bytes_total[1m]))",
     kByOperation},
    {"Latency, 99th percentile", "s",
     "histogram_quantile(0.99, sum by (table, operation, le) "
     "(rate(rowfleet_request_seconds_bucket[1m])))",
     kByOperation},
    {"Errors per second", "short",
     "sum by (table, operation) (rate(rowfleet_request_errors_total[1m]))", kByOperation},
    {"Memory", "bytes", "rowfleet_resident_bytes", "server {{server}}"},
    {"Tables, with all copies", "bytes", "sum by (table) (rowfleet_table_bytes)", "{{table}}"},
    {"Copies in sync", "short", "sum by (partition) (rowfleet_in_sync)", "partition {{partition}}"},
    {"Replication lag, in entries", "short", "max by (backup) (rowfleet_replication_lag_entries)",
     "server {{backup}}"},
    {"Failovers in 5 minutes", "short",
     "round(sum by (partition) (increase(rowfleet_failovers_total[5m])))",
     "partition {{partition}}"},
    {"Clients", "short", "max(rowfleet_clients)", "clients"},
    {"Barrier waits, 99th percentile", "s",
     "histogram_quantile(0.99, sum by (le) (rate(rowfleet_barrier_wait_seconds_bucket[1m])))",
     "released"},
    {"Longest wait at a barrier now", "s", "max(rowfleet_barrier_longest_wait_seconds)", "waiting"},
    // Every copy counts the same keys. A fleet with no keyed table shows a line at 0.
    {"Keys", "short",
     "sum by (table) (max by (table, partition) (rowfleet_table_keys)) or on () vector(0)",
     "{{table}}"},
    {"Keys admitted per second", "short",
     "sum by (table) (rate(rowfleet_key_admissions_total[1m]) and on (server) rowfleet_primary == "
     "1)"
     " or on () vector(0)",
     "{{table}}"},
    {"Keys evicted or expired per second", "short",
     "sum by (table) ((rate(rowfleet_key_evictions_total[1m]) + "
     "rate(rowfleet_key_expirations_total[1m])) and on (server) rowfleet_primary == 1)"
     " or on () vector(0)",
     "{{table}}"},
};

// Returns the Grafana dashboard as JSON, with one line for each panel.
std::string Dashboard() {
  constexpr int kSide = 8;  // A panel's side. Grafana's grid is three panels wide.
  std::string text =
      R"({"uid": "rowfleet", "title": "Rowfleet", "schemaVersion": 39, "refresh": "5s",
 "time": {"from": "now-15m", "to": "now"}, "panels": [)";
  for (int i = 0; i < std::ssize(kPanels); ++i) {
    const Panel& panel = kPanels[i];
    const Json target = {{"refId", "A"}, {"expr", panel.query}, {"legendFormat", panel.legend}};
    const Json json = {
        {"title", panel.title},
        {"id", i + 1},
        {"type", "timeseries"},
        {"gridPos", {{"x", i % 3 * kSide}, {"y", i / 3 * kSide}, {"w", kSide}, {"h", kSide}}},
        {"fieldConfig", {{"defaults", {{"unit", panel.unit}, {"min", 0}}}}},
        {"targets", Json::array({target})}};
    text += Cat(i > 0 ? "," : "", "\n  ", json.dump());
  }
  return text + "\n]}\n";
}

}  // namespace

Files MonitoringFiles(const Size& size) {
  return {
      {"compose.monitoring.yaml", kMonitoringOverride},
      {"monitoring/prometheus.yaml",
       kScrapeConfig + Repeat(size.servers(), Cat("          - server{n}:", kMetricsPort, "\n"))},
      {"monitoring/datasource.yaml", kDataSource},
      {"monitoring/provider.yaml", kDashboardProvider},
      {"monitoring/dashboard.json", Dashboard()}};
}

}  // namespace rowfleet::compose
