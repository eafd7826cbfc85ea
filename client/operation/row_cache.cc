#include "client/operation/row_cache.h"

#include <cstring>

#include "client/operation/operation.h"
#include "kernels/rows.h"

namespace rowfleet {
namespace {

constexpr uint8_t kMostHits = 3;

// A pull that the cache could serve whole still asks for one row this often, and so finds out if
// the table has been deleted.
constexpr Duration kConfirmEvery = std::chrono::seconds(1);

}  // namespace

RowCache::RowCache(size_t row_bytes, const CacheOptions& options, bool serves_reads)
    : row_bytes_(row_bytes),
      capacity_(std::min<size_t>(options.max_bytes / (row_bytes + kOverheadBytes), UINT32_MAX)),
      staleness_(options.staleness),
      serves_reads_(serves_reads),
      rows_(capacity_ * row_bytes),
      missed_(capacity_) {
  slots_.reserve(capacity_);
}

RowCache::Lookup::Lookup(RowCache& cache, std::span<const int64_t> ids,
                         std::vector<Position>& positions, std::byte* out)
    : cache_(cache), ids_(ids), out_(out) {
  constexpr uint32_t kAbsent = UINT32_MAX;
  std::vector<uint32_t> found(positions.size());
  hits_.reserve(positions.size());
  MutexLock lock(cache.mutex_);
  if (cache.writes_ == 0) epoch_ = cache.epoch_;
  for (size_t i = 0; i < positions.size(); ++i) {
    const auto entry = cache.index_.find(ids[positions[i]]);
    found[i] = entry == cache.index_.end() ? kAbsent : entry->second;
    if (found[i] != kAbsent) __builtin_prefetch(&cache.slots_[found[i]]);
  }
  if (!found.empty() && began_ - cache.confirmed_ > kConfirmEvery) found[0] = kAbsent;
  Time oldest = cache.expired_;
  if (cache.staleness_)
    oldest = std::max(oldest, began_ - std::min(*cache.staleness_, kLongestWait));
  size_t misses = 0;
  for (size_t i = 0; i < positions.size(); ++i) {
    Slot* const slot = found[i] == kAbsent ? nullptr : &cache.slots_[found[i]];
    if (slot == nullptr || slot->asked <= oldest) {
      positions[misses++] = positions[i];
      continue;
    }
    ++slot->pins;
    slot->hits = std::min<uint8_t>(slot->hits + 1, kMostHits);
    hits_.push_back({positions[i], found[i]});
  }
  positions.resize(misses);
  cache.stats_.hits += std::ssize(hits_);
  cache.stats_.misses += std::ssize(positions);
}

RowCache::Lookup::~Lookup() { Unpin(); }

void RowCache::Lookup::Unpin() {
  MutexLock lock(cache_.mutex_);
  for (const Hit& hit : hits_) --cache_.slots_[hit.slot].pins;
  hits_.clear();
}

bool RowCache::Lookup::CopyHits() {
  if (hits_.empty()) return false;
  const size_t row_bytes = cache_.row_bytes_;
  for (size_t i = 0; i < hits_.size(); ++i) {
    if (i + kPrefetchDistance < hits_.size()) {
      const Hit& ahead = hits_[i + kPrefetchDistance];
      PrefetchRow(cache_.RowOf(ahead.slot), row_bytes);
      PrefetchRow(out_ + ahead.position * row_bytes, row_bytes);
    }
    std::memcpy(out_ + hits_[i].position * row_bytes, cache_.RowOf(hits_[i].slot), row_bytes);
  }
  Unpin();
  return true;
}

void RowCache::Lookup::Offer(std::span<const Position> fetched) {
  const size_t row_bytes = cache_.row_bytes_;
  std::vector<Hit> admitted;
  admitted.reserve(fetched.size());
  MutexLock lock(cache_.mutex_);
  cache_.confirmed_ = std::max(cache_.confirmed_, began_);
  if (epoch_ != cache_.epoch_) return;
  for (const Position position : fetched) {
    const std::optional<uint32_t> slot = cache_.Admit(ids_[position]);
    // A slow pull must not replace a newer row.
    if (!slot || cache_.slots_[*slot].asked > began_) continue;
    cache_.slots_[*slot].asked = began_;
    admitted.push_back({position, *slot});
  }
  for (size_t i = 0; i < admitted.size(); ++i) {
    if (i + kPrefetchDistance < admitted.size())
      PrefetchRow(cache_.RowOf(admitted[i + kPrefetchDistance].slot), row_bytes);
    std::memcpy(cache_.RowOf(admitted[i].slot), out_ + admitted[i].position * row_bytes, row_bytes);
  }
}

std::optional<uint32_t> RowCache::Admit(int64_t id) {
  if (const auto entry = index_.find(id); entry != index_.end())
    return slots_[entry->second].pins == 0 ? std::optional(entry->second) : std::nullopt;
  std::optional<uint32_t> slot = slots_.size();
  if (slots_.size() < capacity_) {
    slots_.emplace_back();
  } else {
    const uint64_t hash = index_.hash_function()(id);
    const auto mark = static_cast<uint16_t>(hash >> 48);
    if (std::exchange(missed_[hash % capacity_], mark) != mark) return std::nullopt;
    slot = Evict();
    if (!slot) return std::nullopt;
  }
  slots_[*slot] = {id, Time::min()};
  index_.emplace(id, *slot);
  return slot;
}

std::optional<uint32_t> RowCache::Evict() {
  constexpr int kMostSteps = 64;
  for (int step = 0; step < kMostSteps; ++step) {
    const auto at = static_cast<uint32_t>(std::exchange(hand_, (hand_ + 1) % capacity_));
    Slot& slot = slots_[at];
    if (slot.pins > 0) continue;
    if (slot.hits > 0) {
      --slot.hits;
      continue;
    }
    index_.erase(slot.id);
    return at;
  }
  return std::nullopt;
}

void RowCache::BeginWrite(std::span<const int64_t> ids) {
  MutexLock lock(mutex_);
  ++writes_;
  ++epoch_;
  for (const int64_t id : ids) {
    if (const auto entry = index_.find(id); entry != index_.end())
      slots_[entry->second].asked = Time::min();
  }
}

void RowCache::EndWrite() {
  MutexLock lock(mutex_);
  --writes_;
}

void RowCache::Expire() {
  MutexLock lock(mutex_);
  if (staleness_) expired_ = Clock::now();
}

CacheStats RowCache::stats() const {
  MutexLock lock(mutex_);
  CacheStats stats = stats_;
  stats.rows = std::ssize(slots_);
  stats.capacity = static_cast<int64_t>(capacity_);
  return stats;
}

std::shared_ptr<RowCache> RowCaches::Find(const TableHandle& table) {
  MutexLock lock(mutex_);
  const auto found = caches_.find(table.name);
  if (found == caches_.end() || !table.state.empty()) return nullptr;
  if (found->second.first == table.id) return found->second.second;
  if (found->second.first < table.id) caches_.erase(found);
  return nullptr;
}

void RowCaches::Set(const TableHandle& table, std::shared_ptr<RowCache> cache) {
  MutexLock lock(mutex_);
  caches_[table.name] = {table.id, std::move(cache)};
}

void RowCaches::Drop(const std::string& name) {
  MutexLock lock(mutex_);
  caches_.erase(name);
}

void RowCaches::DropAll() {
  MutexLock lock(mutex_);
  caches_.clear();
}

void RowCaches::ExpireAll() {
  MutexLock lock(mutex_);
  for (const auto& [name, entry] : caches_) entry.second->Expire();
}

}  // namespace rowfleet
