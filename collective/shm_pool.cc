#include "collective/shm_pool.h"

#include "base/status.h"

namespace rowfleet::collective {
namespace {

constexpr uint32_t kSlots = 128;

size_t SlotStride(size_t slot_bytes) { return (slot_bytes + 63) / 64 * 64; }

// The segment's id includes the group's id: anyone on the host can see `name`, but only the group's
// nodes know that id.
SegmentId PoolSegmentId(uint64_t name, const GroupInfo& group) {
  return {Generation{group.proto().id()}, Incarnation{name}, TableId{}};
}

}  // namespace

absl::StatusOr<ShmPool::View> ShmPool::View::Map(uint64_t name, const GroupInfo& group,
                                                 const std::string& token) {
  View view;
  view.slot_bytes_ = group.chunk_bytes();
  RF_ASSIGN_OR_RETURN(view.segment_, FetchSegment(PoolSegmentId(name, group),
                                                  kSlots * SlotStride(view.slot_bytes_), token));
  return view;
}

std::optional<Pieces> ShmPool::View::Read(uint32_t slot, size_t bytes) const {
  if (slot >= kSlots || bytes > slot_bytes_) return std::nullopt;
  return Pieces{{segment_->data() + slot * SlotStride(slot_bytes_), bytes}};
}

absl::StatusOr<std::shared_ptr<ShmPool>> ShmPool::Make(const GroupInfo& group,
                                                       const std::string& token) {
  const uint64_t name = RandomId();
  const SegmentId id = PoolSegmentId(name, group);
  const size_t slot_bytes = group.chunk_bytes();
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<Segment> segment,
                      Segment::Create(id, kSlots * SlotStride(slot_bytes)));
  const std::shared_ptr<ShmPool> pool(new ShmPool(name, slot_bytes, segment));
  RF_ASSIGN_OR_RETURN(pool->server_, SegmentServer::Start(Incarnation{name}, {token},
                                                          [id, segment](const SegmentId& asked) {
                                                            return asked == id ? segment : nullptr;
                                                          }));
  return pool;
}

std::optional<ChunkBuffer> ShmPool::Take() {
  const size_t stride = SlotStride(slot_bytes_);
  MutexLock lock(mutex_);
  if (free_.empty()) {
    if (slots_used_ == kSlots) return std::nullopt;
    while (bytes_populated_ < (slots_used_ + 1) * stride) {
      const size_t more = std::min(Segment::kHugePage, kSlots * stride - bytes_populated_);
      if (!segment_->Populate(bytes_populated_, more).ok()) return std::nullopt;
      bytes_populated_ += more;
    }
    free_.push_back(slots_used_++);
  }
  const uint32_t slot = free_.back();
  free_.pop_back();
  std::byte* const data = segment_->data() + slot * stride;
  const auto give_back = [pool = shared_from_this(), slot](const void* /*data*/) {
    MutexLock returning(pool->mutex_);
    pool->free_.push_back(slot);
  };
  return ChunkBuffer{data, std::shared_ptr<const void>(data, give_back), slot};
}

}  // namespace rowfleet::collective
