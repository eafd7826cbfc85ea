#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "rowfleet/dtype.h"
#include "rowfleet/handler.h"
#include "rowfleet/initializer.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

// Which keys a full keyed table removes first. Pushes and assigns count as uses, and pulls do not.
enum class Eviction {
  kLru,  // The least recently used.
  kLfu,  // The least often used, and of those the least recently.
};

// What a keyed table keeps. See docs/keyed-tables.md.
struct KeyedOptions {
  static constexpr int kMaxAdmitAfter = 1000;

  // The most keys in the table. Each partition has an equal share.
  std::optional<int64_t> capacity = {};
  // A key gets its row at this push, and the earlier ones are ignored. A push counts once, however
  // often it repeats the key.
  int admit_after = 1;
  Eviction evict = Eviction::kLru;
  // In seconds. A key is removed once it has not been pushed or assigned for this long.
  std::optional<double> ttl = {};

  // A partition's share of the capacity. The first partitions each take one key of the remainder.
  std::optional<int64_t> CapacityOf(int partition, int partitions) const {
    if (!capacity) return std::nullopt;
    return *capacity / partitions + (partition < *capacity % partitions ? 1 : 0);
  }

  friend bool operator==(const KeyedOptions&, const KeyedOptions&) = default;
};

// A table's definition.
struct TableSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape = {};  // The first axis is the rows.

  // "range", "interleaved", or a policy of a partition book that the fleet has been given.
  std::string policy = "range";
  // For "range": each partition's share of the rows. Empty means equal shares.
  std::vector<double> weights = {};

  Initializer initializer = Constant{0};
  Handler push_handler = {"assign"};
  Handler pull_handler = {"read"};

  // Where the rows and the handler's state live: "cpu", "cuda:N", or "cuda" for each server's own
  // GPU. Empty means each server's --device.
  std::string device = {};

  // If this is set, any 64-bit id is a key, and the table holds a row for each that is pushed. It
  // starts empty, so the first axis of `shape` is 0, as in {0, 64}. Its policy is "hashed".
  std::optional<KeyedOptions> keyed = {};

  friend bool operator==(const TableSpec&, const TableSpec&) = default;
};

// Checks all that can be checked without a fleet.
absl::Status CheckTableSpec(const TableSpec& spec);

}  // namespace rowfleet
