#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/policy.h"

namespace rowfleet {

// Who owns each node and edge of a graph, with DGL's numbering.
//
// Each type has a policy, "node~TYPE" or "edge~SRC:REL:DST", over its own ids: those are the ids
// of push and pull. "node~_N" and "edge~_N:_E:_N" (for short, "node" and "edge") are over the
// homogeneous ids, which number all types together, by partition first and by type second.
//
// Immutable and thread-safe.
class PartitionBook {
 public:
  // Homogeneous ids in [start, end).
  struct Range {
    int64_t start;
    int64_t end;
  };

  struct TypeRanges {
    std::string type;           // As in "paper", or "author:writes:paper" for edges.
    std::vector<Range> ranges;  // One for each partition.
  };

  struct TypedId {
    std::string policy;
    int64_t id;
    friend bool operator==(const TypedId&, const TypedId&) = default;
  };

  // Types are given in the order of their type ids. A book may have no edge types.
  static absl::StatusOr<PartitionBook> FromRanges(const std::vector<TypeRanges>& node_types,
                                                  const std::vector<TypeRanges>& edge_types = {});

  // Builds the book of a graph of one type, from the partition of each node and of each edge.
  static absl::StatusOr<PartitionBook> FromMaps(int partitions,
                                                std::span<const int64_t> node_owners,
                                                std::span<const int64_t> edge_owners = {});

  int partitions() const { return policies_.front().partitions(); }
  const std::vector<Policy>& policies() const { return policies_; }
  absl::StatusOr<Policy> FindPolicy(std::string_view name) const;

  // The homogeneous id of an id under `policy`.
  absl::StatusOr<int64_t> ToHomogeneous(std::string_view policy, int64_t id) const;

  // The type and type-wise id of a homogeneous id.
  absl::StatusOr<TypedId> NodeFromHomogeneous(int64_t id) const;
  absl::StatusOr<TypedId> EdgeFromHomogeneous(int64_t id) const;

 private:
  PartitionBook() = default;

  absl::Status AddTypes(std::string_view homogeneous, const std::vector<TypeRanges>& types);
  absl::StatusOr<TypedId> FromHomogeneous(std::string_view homogeneous, int64_t id) const;

  std::vector<Policy> policies_;
  std::vector<TypeRanges> ranges_;  // `type` holds a policy's name here. Empty after FromMaps().
};

// A policy's name with the short forms "node" and "edge" spelled out.
std::string CanonicalPolicyName(std::string_view name);

// Fails unless `name` is a well-formed "node~TYPE" or "edge~SRC:REL:DST".
absl::Status CheckBookPolicyName(std::string_view name);

}  // namespace rowfleet
