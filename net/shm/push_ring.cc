#include "net/shm/push_ring.h"

#include "base/status.h"
#include "base/system_limits.h"
#include "base/system_memory.h"
#include "net/shm/segment_exchange.h"

namespace rowfleet {

absl::StatusOr<PushRing> PushRing::Open(Incarnation server, uint64_t name,
                                        const std::string& token) {
  PushRing ring;
  RF_ASSIGN_OR_RETURN(ring.segment_, FetchSegment({Generation::kNone, server, TableId{name}},
                                                  kPushRingBytes, token, Segment::Writer::kClient));
  return ring;
}

std::optional<size_t> PushRing::Take(size_t bytes) {
  constexpr size_t kCacheLine = 64;
  const size_t size = (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  // The start is preferred, so that a client that pushes little touches little.
  size_t begin = 0;
  size_t limit = kPushRingBytes;
  if (!taken_.empty()) {
    const bool has_wrapped = taken_.back().end <= taken_.front().begin;
    if (has_wrapped || size > taken_.front().begin) begin = taken_.back().end;
    if (has_wrapped) limit = taken_.front().begin;
  }
  if (size > limit - begin) return std::nullopt;
  taken_.push_back({begin, begin + size});
  return begin;
}

PushRings::Offer::Offer(PushRings& rings) : rings_(rings) {
  MutexLock lock(rings_.mutex_);
  rings_.offered_[name_] = nullptr;
}

PushRings::Offer::~Offer() {
  std::shared_ptr<Segment> unmapped_after_the_lock;
  MutexLock lock(rings_.mutex_);
  unmapped_after_the_lock = rings_.offered_.extract(name_).mapped();
}

absl::StatusOr<std::span<const std::byte>> PushRings::Offer::Read(uint64_t offset,
                                                                  uint64_t bytes) const {
  MutexLock lock(rings_.mutex_);
  const Segment* const segment = rings_.offered_.at(name_).get();
  if (segment == nullptr) return InvalidArgument("the stream's ring has not been mapped");
  if (offset > kPushRingBytes || bytes > kPushRingBytes - offset) {
    return InvalidArgument(bytes, " bytes at ", offset, " are outside the ring's ", kPushRingBytes);
  }
  return std::span<const std::byte>(segment->data() + offset, bytes);
}

std::shared_ptr<Segment> PushRings::Create(const SegmentId& id) {
  if (!CheckSpareMemory(kPushRingBytes).ok() || !CheckSpareAddressSpace(kPushRingBytes).ok())
    return nullptr;
  MutexLock lock(mutex_);
  const auto offer = offered_.find(Raw(id.table));
  if (offer == offered_.end() || offer->second != nullptr) return nullptr;
  offer->second = Segment::Create(id, kPushRingBytes, Segment::Writer::kClient).value_or(nullptr);
  return offer->second;
}

}  // namespace rowfleet
