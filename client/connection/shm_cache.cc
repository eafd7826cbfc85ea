#include "client/connection/shm_cache.h"

#include <vector>

#include "net/shm/segment_exchange.h"

namespace rowfleet {

std::shared_ptr<const Segment> ShmCache::Find(const SegmentId& id, std::optional<size_t> bytes) {
  constexpr Duration kPauseAfterFailure = std::chrono::seconds(5);
  {
    MutexLock lock(mutex_);
    const auto [found, fresh] = mappings_.try_emplace(id);
    Mapping& mapping = found->second;
    if (mapping.segment != nullptr) return mapping.segment->IsCurrent() ? mapping.segment : nullptr;
    if (!fresh) return nullptr;
    mapping.next_try = After(kPauseAfterFailure);
  }
  std::shared_ptr<const Segment> segment = FetchSegment(id, bytes, token_).value_or(nullptr);
  MutexLock lock(mutex_);
  if (segment != nullptr) mappings_[id].segment = segment;
  return segment;
}

void ShmCache::Clear() {
  MutexLock lock(mutex_);
  mappings_.clear();
}

Duration ShmCache::Sweep() {
  // Unmapping is slow, so `stale` is declared first and destroyed after the lock is released.
  std::vector<std::shared_ptr<const Segment>> stale;
  MutexLock lock(mutex_);
  std::erase_if(mappings_, [&](const auto& entry) {
    const Mapping& mapping = entry.second;
    if (mapping.segment == nullptr) return Clock::now() >= mapping.next_try;
    if (mapping.segment->IsCurrent()) return false;
    stale.push_back(mapping.segment);
    return true;
  });
  return Segment::kLease / 2;
}

}  // namespace rowfleet
