#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collective/chunk_reducer.h"
#include "collective/group_info.h"
#include "net/shm/segment_exchange.h"

namespace rowfleet::collective {

// A pool of fixed-size slots in shared memory for a node's outgoing chunks. Nodes on the same host
// map the pool read-only, and are sent only a slot's number. Thread-safe, because gRPC may release
// a slot on any thread.
class ShmPool : public std::enable_shared_from_this<ShmPool> {
 public:
  // A read-only mapping of another node's pool.
  class View {
   public:
    // Fails if the pool's node is on another host.
    static absl::StatusOr<View> Map(uint64_t name, const GroupInfo& group,
                                    const std::string& token);

    // Returns nullopt if `slot` or `bytes` is out of range.
    std::optional<Pieces> Read(uint32_t slot, size_t bytes) const;

   private:
    std::shared_ptr<const Segment> segment_;
    size_t slot_bytes_ = 0;
  };

  static absl::StatusOr<std::shared_ptr<ShmPool>> Make(const GroupInfo& group,
                                                       const std::string& token);

  // The name that other nodes pass to View::Map().
  uint64_t name() const { return name_; }

  // Returns a slot, which is freed with the last copy of its `owner`. Returns nullopt if all slots
  // are taken, or there is no memory for another.
  std::optional<ChunkBuffer> Take();

 private:
  ShmPool(uint64_t name, size_t slot_bytes, std::shared_ptr<Segment> segment)
      : name_(name), slot_bytes_(slot_bytes), segment_(std::move(segment)) {}

  const uint64_t name_;
  const size_t slot_bytes_;
  const std::shared_ptr<Segment> segment_;
  std::unique_ptr<SegmentServer> server_;

  Mutex mutex_;
  std::vector<uint32_t> free_ ABSL_GUARDED_BY(mutex_);  // The most recently used slot is last.
  uint32_t slots_used_ ABSL_GUARDED_BY(mutex_) = 0;     // Later slots have never been used.
  size_t bytes_populated_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace rowfleet::collective
