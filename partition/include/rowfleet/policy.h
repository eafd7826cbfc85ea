#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace rowfleet {

inline constexpr int kMaxPartitions = 65535;

// Maps the global ids 0 to rows() - 1 to a partition and a local row. Within a partition, local
// rows are in the order of their ids. Immutable, thread-safe and cheap to copy.
class Policy {
 public:
  enum class Kind { kRanges, kInterleaved, kMap, kHashed };

  struct Place {
    int partition;
    int64_t local_row;
    friend bool operator==(const Place&, const Place&) = default;
  };

  // Partition p holds the next counts[p] ids.
  static absl::StatusOr<Policy> FromCounts(std::string name, std::span<const int64_t> counts);

  // "range": each partition holds a run of ids, in proportion to its weight. No weights means
  // equal ones.
  static absl::StatusOr<Policy> Range(int64_t rows, int partitions,
                                      std::span<const double> weights = {});

  // "interleaved": id modulo partitions.
  static absl::StatusOr<Policy> Interleaved(int64_t rows, int partitions);

  // Partition owners[id] holds each id. The policy takes 4 bytes of memory for each id.
  static absl::StatusOr<Policy> FromMap(std::string name, std::vector<uint16_t> owners,
                                        int partitions);

  // "hashed": the policy of keyed tables, which places any 64-bit id by its hash. It has no rows,
  // and Locate() gives only a partition.
  static absl::StatusOr<Policy> Hashed(int partitions);

  const std::string& name() const;
  Kind kind() const;
  int partitions() const;
  int64_t rows() const;
  int64_t RowsIn(int partition) const;
  std::span<const uint16_t> owners() const;  // Empty unless kind() is kMap.

  // Equal for policies of one kind that place every id alike, whatever their names.
  uint64_t fingerprint() const;

  // Fails if an id is outside [0, rows()). The error names the first such id and its position.
  absl::Status CheckIds(std::span<const int64_t> ids) const;

  // `id` must be in [0, rows()).
  Place Locate(int64_t id) const;

  // The ids of `count` local rows of a partition, from `first_row` on.
  std::vector<int64_t> IdsIn(int partition, int64_t first_row, int64_t count) const;

 private:
  friend class Router;
  struct Layout;

  explicit Policy(std::shared_ptr<const Layout> layout) : layout_(std::move(layout)) {}

  std::shared_ptr<const Layout> layout_;
};

}  // namespace rowfleet
