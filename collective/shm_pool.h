#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collective/chunk_reducer.h"
#include "collective/group_info.h"
#include "net/shm/segment_exchange.h"

namespace rowfleet::collective {

// Slots of shared memory for a node's outgoing chunks. Nodes on the same host map it read-only, and
// are sent only a slot's number. Thread-safe, as gRPC gives slots back on any thread.
class ShmPool : public std::enable_shared_from_this<ShmPool> {
 public:
  // Another node's.
  class View {
   public:
    // An error if the node is on another host.
    static absl::StatusOr<View> Map(uint64_t name, const GroupInfo& group,
                                    const std::string& token);

    // Nothing if there is no such slot.
    std::optional<Pieces> Read(uint32_t slot, size_t bytes) const;

   private:
    std::shared_ptr<const Segment> segment_;
    size_t slot_bytes_ = 0;
  };

  static absl::StatusOr<std::shared_ptr<ShmPool>> Make(const GroupInfo& group,
                                                       const std::string& token);

  // What View::Map() takes.
  uint64_t name() const { return name_; }

  // Nothing if all the slots are taken.
  std::optional<ChunkBuffer> Take();

 private:
  ShmPool(uint64_t name, size_t slot_bytes, std::shared_ptr<Segment> segment)
      : name_(name), slot_bytes_(slot_bytes), segment_(std::move(segment)) {}

  const uint64_t name_;
  const size_t slot_bytes_;
  const std::shared_ptr<Segment> segment_;
  std::unique_ptr<SegmentServer> server_;

  Mutex mutex_;
  std::vector<uint32_t> free_ ABSL_GUARDED_BY(mutex_);  // The warmest last.
  uint32_t slots_used_ ABSL_GUARDED_BY(mutex_) = 0;     // The others have taken no memory yet.
  size_t bytes_populated_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace rowfleet::collective
