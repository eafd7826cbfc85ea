#pragma once

#include <map>

#include "base/periodic.h"
#include "server/replica/replica_manager.h"

namespace rowfleet {

// While this server is a primary, a thread sweeps each keyed table that has a ttl, a stretch at a
// time. It holds no lock while it looks, and logs the removal of what it finds as an erase.
class KeyExpirer {
 public:
  // `manager` must outlive this object.
  explicit KeyExpirer(ReplicaManager& manager)
      : manager_(manager), thread_([this] { return SweepAll(); }) {}

 private:
  Duration SweepAll();
  absl::Status Sweep(const Shard::TablePtr& table, double ttl, int64_t& next_slot);

  ReplicaManager& manager_;
  std::map<TableId, int64_t> next_slots_;
  Periodic thread_;
};

}  // namespace rowfleet
