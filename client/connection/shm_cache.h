#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "base/periodic.h"
#include "net/shm/segment.h"

namespace rowfleet {

// Caches the shared-memory mappings of shards on this host, from which pulls read directly. A
// background thread drops mappings that are no longer current; a reader's shared_ptr keeps its
// segment mapped until the reader is done. Thread-safe.
class ShmCache {
 public:
  explicit ShmCache(std::string token)
      : token_(std::move(token)), sweeper_([this] { return Sweep(); }) {}

  // Maps the shard on first use. Returns null if it cannot be mapped now, for whatever reason, and
  // the caller then reads over the network.
  std::shared_ptr<const Segment> Find(const SegmentId& id, std::optional<size_t> bytes);

  void Clear();

 private:
  struct Mapping {
    std::shared_ptr<const Segment> segment;
    Time next_try;  // While `segment` is null: when mapping may be tried again.
  };

  // Drops stale mappings, which would keep the memory of a deleted table or a dead server in use.
  // Returns the pause before the next sweep.
  Duration Sweep();

  const std::string token_;
  Mutex mutex_;
  std::map<SegmentId, Mapping> mappings_ ABSL_GUARDED_BY(mutex_);
  Periodic sweeper_;
};

}  // namespace rowfleet
