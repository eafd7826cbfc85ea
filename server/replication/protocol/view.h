#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "base/ids.h"

namespace rowfleet::replication {

// One copy, from when it was last empty. A server that restarts, or drops its copy to join again,
// is a new member, so nothing that was said to or of the old one can be taken for it.
struct ReplicaId {
  friend auto operator<=>(const ReplicaId&, const ReplicaId&) = default;

  bool IsSameProcess(const ReplicaId& other) const {
    return server == other.server && incarnation == other.incarnation;
  }

  int server = 0;
  Incarnation incarnation = {};
  uint32_t attempt = 0;  // Rises within an incarnation.
};

// Who holds every committed entry. It changes only by compare-and-swap in the view store.
struct View {
  bool Has(const ReplicaId& member) const { return std::ranges::count(members, member) > 0; }

  friend bool operator==(const View&, const View&) = default;

  uint64_t epoch = 1;  // Each change adds 1.
  uint64_t term = 1;   // The epoch in which `primary` took over.
  ReplicaId primary = {};
  std::vector<ReplicaId> members = {};  // The primary too.
};

}  // namespace rowfleet::replication
