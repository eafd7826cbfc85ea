// The model of a network that the planners in balance.h and placement.h work on.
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
  // The caller must then set the links. `devices` is from 0 to kMaxDevices.
  explicit Network(int devices = 0)
      : size_(devices), links_(static_cast<size_t>(devices) * devices) {}

  // Reads a JSON or YAML file of matrices or of regions. See docs/planning.md.
  static absl::StatusOr<Network> Load(const std::string& path);

  // Returns the network as matrices, in the format that Load() reads.
  std::string ToJson() const;

  // Fails unless each delay is 0 or more, and each bandwidth above 0.
  absl::Status Check() const;

  int size() const { return size_; }

  // The link from a device to itself is unused.
  NetworkLink& link(int from, int to) { return links_[from * size_ + to]; }
  const NetworkLink& link(int from, int to) const { return links_[from * size_ + to]; }

  // Returns one bandwidth for the device, for BalanceParts(): the median of its links, each taken
  // in its slower direction. So neither a neighbour on the same machine nor one slow peer decides
  // the result. 0 if there is no other device.
  double BandwidthOf(int device) const;

  // Labels, which affect no cost. Each list is empty, or has an entry for each device.
  std::string name;
  std::vector<std::string> device_names;
  std::vector<std::string> regions;

 private:
  int size_;
  std::vector<NetworkLink> links_;
};

}  // namespace rowfleet
