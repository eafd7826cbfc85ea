// The files that `rowfleet compose` writes.
#pragma once

#include <map>
#include <string>

namespace rowfleet::compose {

struct Size {
  int servers() const { return partitions * copies; }
  bool has_coordinator() const { return copies > 1; }

  int partitions = 2;
  int copies = 2;
  int trainers = 2;
};

using Files = std::map<std::string, std::string>;  // Each file's text, by its path.

inline constexpr int kMetricsPort = 9400;

// Repeats `text`, with "{n}" in it replaced by 0, 1, 2 and so on.
std::string Repeat(int times, const std::string& text);

// compose.yaml, what its services read, and the overrides for GPUs and etcd.
Files FleetFiles(const Size& size);

// The override for Prometheus and Grafana, and what those read.
Files MonitoringFiles(const Size& size);

}  // namespace rowfleet::compose
