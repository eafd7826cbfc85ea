#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/policy.h"

namespace rowfleet {

// Consecutive ids of one type.
struct IdRun {
  friend bool operator==(IdRun, IdRun) = default;
  bool Contains(int64_t id) const { return id >= first && id - first < count; }

  int64_t first = 0;
  int64_t count = 0;
};

// The ids that a policy of ranges gives to a partition.
IdRun RunOf(const Policy& policy, int partition);

// The name of a book's policy without its "node~" or "edge~".
inline std::string TypeNameOf(const Policy& policy) { return policy.name().substr(5); }

// A graph's types, each with the policy that places its ids. Elsewhere a type is known by its index
// in these lists.
struct GraphSchema {
  struct Relation {
    // The type of the nodes whose edges are listed, and that of the nodes at their other ends.
    size_t Expanded(bool outgoing) const { return outgoing ? source : target; }
    size_t Neighbor(bool outgoing) const { return outgoing ? target : source; }

    Policy policy;
    size_t source;
    size_t target;
  };

  // `policies` are those of a book of ranges. The two over all types together are left out.
  static absl::StatusOr<GraphSchema> Of(std::span<const Policy> policies);

  // An empty name stands for the only type. An edge type may be named by its relation alone, if no
  // other has it.
  absl::StatusOr<size_t> FindNodeType(const std::string& name) const;
  absl::StatusOr<size_t> FindEdgeType(const std::string& name) const;

  std::vector<Policy> EdgePolicies() const;

  std::vector<Policy> node_types;
  std::vector<Relation> edge_types;
};

// Whether a table with the policy `given` has a row for each id of the type `wanted`.
inline bool IsSamePolicy(const Policy& given, const Policy& wanted) {
  return given.name() == wanted.name() && given.fingerprint() == wanted.fingerprint();
}

}  // namespace rowfleet
