#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "base/periodic.h"
#include "net/shm/segment.h"

namespace rowfleet {

// The shards on this host that a client has mapped. Thread-safe.
class ShmCache {
 public:
  explicit ShmCache(std::string token)
      : token_(std::move(token)), sweeper_([this] { return Sweep(); }) {}

  // Null if the shard cannot be mapped just now, for whatever reason: the network will do.
  std::shared_ptr<const Segment> Find(const SegmentId& id, size_t bytes);

  void Clear();

 private:
  struct Mapping {
    std::shared_ptr<const Segment> segment;
    Time next_try;  // While there is no segment.
  };

  // A mapping keeps the memory of a deleted table or a dead server in use, so it must go soon.
  Duration Sweep();

  const std::string token_;
  Mutex mutex_;
  std::map<SegmentId, Mapping> mappings_ ABSL_GUARDED_BY(mutex_);
  Periodic sweeper_;
};

}  // namespace rowfleet
