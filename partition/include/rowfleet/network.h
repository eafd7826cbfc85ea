#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

inline constexpr int kMaxDevices = 4096;

struct NetworkLink {
  double delay_ms = 0;
  double bandwidth_gbps = 0;
  friend bool operator==(const NetworkLink&, const NetworkLink&) = default;
};

// Devices, numbered from 0, and a link in each direction between every two.
class Network {
 public:
  // The links are yet to be set. `devices` is from 0 to kMaxDevices.
  explicit Network(int devices = 0)
      : size_(devices), links_(static_cast<size_t>(devices) * devices) {}

  // From a file of matrices or of regions, in JSON or YAML. See docs/planning.md.
  static absl::StatusOr<Network> Load(const std::string& path);

  // The matrices, as Load() reads them.
  std::string ToJson() const;

  // An error unless each delay is 0 or more, and each bandwidth above 0.
  absl::Status Check() const;

  int size() const { return size_; }

  // That from a device to itself is unused.
  NetworkLink& link(int from, int to) { return links_[from * size_ + to]; }
  const NetworkLink& link(int from, int to) const { return links_[from * size_ + to]; }

  // For the balancer: the median of its links, each in its slower direction. So neither a neighbour
  // on its own machine nor a slow peer decides it. 0 if it is alone.
  double BandwidthOf(int device) const;

  // For people alone. Each list is empty, or has an entry for each device.
  std::string name;
  std::vector<std::string> device_names;
  std::vector<std::string> regions;

 private:
  int size_;
  std::vector<NetworkLink> links_;
};

}  // namespace rowfleet
