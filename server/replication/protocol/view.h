// A View says which copies of a partition hold every committed entry, and which of them is the
// primary. The view store holds the true one, and each copy knows a version that may be stale.
// These are plain values, with no locking.
//
// Invariants: a view changes only by compare-and-swap on its epoch, so no two stored views of a
// partition share an epoch. The primary is one of the members.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "base/ids.h"

namespace rowfleet::replication {

// Identifies one copy from when it was last empty. A server that restarts, or drops its copy to
// join again, gets a new id, so no message or view about the old copy can be applied to the new
// one.
struct ReplicaId {
  friend auto operator<=>(const ReplicaId&, const ReplicaId&) = default;

  bool IsSameProcess(const ReplicaId& other) const {
    return server == other.server && incarnation == other.incarnation;
  }

  int server = 0;
  Incarnation incarnation = {};
  uint32_t attempt = 0;  // Rises within an incarnation.
};

struct View {
  bool Has(const ReplicaId& member) const { return std::ranges::count(members, member) > 0; }

  friend bool operator==(const View&, const View&) = default;

  uint64_t epoch = 1;  // Each change adds 1.
  uint64_t term = 1;   // The epoch in which `primary` took over.
  ReplicaId primary = {};
  std::vector<ReplicaId> members = {};  // Includes the primary.
};

}  // namespace rowfleet::replication
