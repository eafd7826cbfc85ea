#include "server/storage/key_directory.h"

#include <algorithm>

#include "kernels/racy_reads.h"
#include "kernels/repeat_index.h"

namespace rowfleet {

class KeyDirectory::Watcher final : public SlotChanges {
 public:
  explicit Watcher(int64_t max_slots) : listed_(max_slots) {}

  void Add(std::span<const LocalRow> slots) {
    for (const LocalRow slot : slots) {
      if (slot != kNoSlot && listed_.Insert(slot)) slots_.push_back(slot);
    }
  }

  std::vector<LocalRow> Take() override {
    for (const LocalRow slot : slots_) listed_.Erase(slot);
    return std::exchange(slots_, {});
  }

 private:
  RowSet listed_;
  std::vector<LocalRow> slots_;
};

KeyDirectory::KeyDirectory(KeyIndex index, int64_t max_slots, const KeyedOptions& options,
                           std::optional<int64_t> capacity)
    : index_(index),
      capacity_(capacity),
      admit_after_(options.admit_after),
      usage_(options),
      free_(max_slots) {
  if (options.admit_after > 1) filter_.emplace();
  if (capacity) order_.emplace(index_.records());
}

KeyCounters KeyDirectory::counters() const {
  return {tick_, admissions_, evictions_, expirations_};
}

void KeyDirectory::SetCounters(const KeyCounters& counters) {
  tick_ = counters.tick;
  admissions_ = counters.admissions;
  evictions_ = counters.evictions;
  expirations_ = counters.expirations;
}

uint64_t KeyDirectory::bytes() const {
  const int64_t count = slots();
  return count * (sizeof(KeyRecord) + (order_ ? 1 : 0)) + KeyIndex::BucketBytesFor(count) +
         (filter_ ? AdmissionFilter::kBytes : 0);
}

std::optional<KeyDirectory::Write> KeyDirectory::Find(std::span<const int64_t> keys) const {
  Write write{keys, std::vector<LocalRow>(keys.size())};
  if (!index_.Find(keys, write.slots)) return std::nullopt;
  std::vector<int64_t> unknown;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (write.slots[i] == kNoSlot) unknown.push_back(keys[i]);
  }
  RepeatIndex repeats;
  repeats.Build<int64_t>(unknown);
  for (size_t i = 0; i < unknown.size(); ++i) {
    if (!repeats.IsRepeat(i)) write.new_keys.push_back(unknown[i]);
  }
  return write;
}

void KeyDirectory::AddSlots(int64_t total) {
  if (total <= slots_) return;
  if (order_) order_->Grow(total);
  for (int64_t slot = slots_; slot < total; ++slot) free_.Insert(LocalRow{slot});
  slots_ = total;
}

void KeyDirectory::Admit(Write& write, bool is_push) {
  ++tick_;
  if (write.new_keys.empty()) return;
  if (filter_) {
    const std::vector<bool> admitted = filter_->Count(write.new_keys, is_push ? admit_after_ : 1);
    size_t kept = 0;
    for (size_t i = 0; i < admitted.size(); ++i) {
      if (admitted[i]) write.new_keys[kept++] = write.new_keys[i];
    }
    write.new_keys.resize(kept);
  }
  const size_t count = write.new_keys.size();
  index_.Reserve(keys_ + std::ssize(write.new_keys));
  AddSlots(keys_ + std::ssize(write.new_keys));
  write.new_slots = free_.From(lowest_free_, count);

  // With the new keys listed first, each is the head of the chain of its places in the write.
  std::vector<int64_t> listed = write.new_keys;
  std::vector<Position> places;
  for (Position at = 0; at < write.keys.size(); ++at) {
    if (write.slots[at] != kNoSlot) continue;
    listed.push_back(write.keys[at]);
    places.push_back(at);
  }
  RepeatIndex repeats;
  repeats.Build<int64_t>(listed);
  for (size_t i = 0; i < count; ++i) {
    for (Position at = repeats.Next(i); at != RepeatIndex::kEnd; at = repeats.Next(at))
      write.slots[places[at - count]] = write.new_slots[i];
  }
}

std::vector<LocalRow> KeyDirectory::Commit(const Write& write, int64_t unix_ms) {
  const uint64_t time = usage_.TimeAt(unix_ms);
  if (usage_.follows_writes()) Touch(write.slots, time);
  TellWatchers(write.slots);
  std::vector<LocalRow> freed;
  if (!write.new_slots.empty()) lowest_free_ = Raw(write.new_slots.back()) + 1;
  // The older keys go first. Under LFU a new key would otherwise always be the victim.
  if (capacity_) EvictDownTo(std::max<int64_t>(*capacity_ - std::ssize(write.new_keys), 0), freed);
  std::vector<KeyRecord> records(write.new_keys.size());
  const uint64_t usage = usage_.AfterWrite(0, tick_, time);
  for (size_t i = 0; i < records.size(); ++i) records[i] = {write.new_keys[i], usage};
  Insert(write.new_slots, records);
  admissions_ += records.size();
  if (capacity_) EvictDownTo(*capacity_, freed);
  TellWatchers(freed);
  return freed;
}

// Of `slots`, those that are yet to get their keys are skipped.
void KeyDirectory::Touch(std::span<const LocalRow> slots, uint64_t time) {
  std::vector<LocalRow> known;
  known.reserve(slots.size());
  for (const LocalRow slot : slots) {
    if (slot != kNoSlot && !index_.records()[Raw(slot)].is_free()) known.push_back(slot);
  }
  records_tracker_.BeforeWrite(known);
  const uint64_t tick = tick_;
  for (size_t i = 0; i < known.size(); ++i) {
    if (order_ && i + kPrefetchDistance < known.size())
      order_->Prefetch(known[i + kPrefetchDistance]);
    const KeyRecord before = index_.records()[Raw(known[i])];
    index_.SetUsage(known[i], usage_.AfterWrite(before.usage, tick, time));
    if (order_) order_->Update(known[i], before);
  }
}

void KeyDirectory::Insert(std::span<const LocalRow> slots, std::span<const KeyRecord> records) {
  records_tracker_.BeforeWrite(slots);
  index_.Insert(slots, records);
  for (const LocalRow slot : slots) {
    free_.Erase(slot);
    if (order_) order_->Update(slot, {});
  }
  keys_ += std::ssize(slots);
}

void KeyDirectory::Free(LocalRow slot) {
  records_tracker_.BeforeWrite({&slot, 1});
  const KeyRecord before = index_.records()[Raw(slot)];
  index_.Remove(slot);
  if (order_) order_->Update(slot, before);
  free_.Insert(slot);
  lowest_free_ = std::min(lowest_free_, Raw(slot));
  --keys_;
}

void KeyDirectory::EvictDownTo(int64_t keys, std::vector<LocalRow>& freed) {
  for (; order_ && keys_ > keys; ++evictions_) Free(freed.emplace_back(order_->Victim()));
}

std::vector<LocalRow> KeyDirectory::Remove(std::span<const int64_t> keys,
                                           std::optional<int64_t> expired_by) {
  // So few keys are looked up at a time that their buckets and records are still in the cache.
  constexpr size_t kBlock = 512;
  const uint64_t time = usage_.TimeAt(expired_by.value_or(0));
  std::vector<LocalRow> slots;
  std::vector<LocalRow> freed;
  for (size_t first = 0; first < keys.size(); first += kBlock) {
    slots.assign(std::min(kBlock, keys.size() - first), kNoSlot);
    std::ignore = index_.Find(keys.subspan(first, slots.size()), slots);
    for (const LocalRow slot : slots) {
      if (slot == kNoSlot) continue;
      const KeyRecord& record = index_.records()[Raw(slot)];
      if (record.is_free() || (expired_by && !KeyUsage::HasExpired(record.usage, time))) continue;
      Free(freed.emplace_back(slot));
    }
  }
  if (expired_by) expirations_ += freed.size();
  TellWatchers(freed);
  return freed;
}

std::vector<int64_t> KeyDirectory::FindExpired(RowRange range, int64_t unix_ms) const {
  const RacyReads racy;
  const uint64_t time = usage_.TimeAt(unix_ms);
  std::vector<int64_t> expired;
  for (const KeyRecord record : std::span(index_.records() + range.first, range.count)) {
    if (!record.is_free() && KeyUsage::HasExpired(record.usage, time))
      expired.push_back(record.key);
  }
  return expired;
}

void KeyDirectory::Install(std::span<const LocalRow> slots, std::span<const KeyRecord> records) {
  if (slots.empty()) return;
  AddSlots(Raw(std::ranges::max(slots)) + 1);
  std::vector<LocalRow> used_slots;
  std::vector<KeyRecord> used_records;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!free_.Contains(slots[i])) Free(slots[i]);
    if (records[i].is_free()) continue;
    used_slots.push_back(slots[i]);
    used_records.push_back(records[i]);
  }
  index_.Reserve(keys_ + std::ssize(used_slots));
  Insert(used_slots, used_records);
}

std::vector<KeyRecord> KeyDirectory::Revive(std::span<const KeyRecord> saved, int64_t rested_ms) {
  std::vector<KeyRecord> records(saved.begin(), saved.end());
  uint64_t tick = tick_;
  for (KeyRecord& record : records) {
    record.usage = usage_.MadeYounger(record.usage, rested_ms);
    tick = std::max(tick, usage_.TickOf(record.usage));
  }
  tick_ = tick;
  return records;
}

std::shared_ptr<SlotChanges> KeyDirectory::Watch() {
  const auto watcher = std::make_shared<Watcher>(free_.limit());
  std::erase_if(watchers_, [](const auto& old) { return old.expired(); });
  watchers_.push_back(watcher);
  return watcher;
}

void KeyDirectory::TellWatchers(std::span<const LocalRow> slots) {
  for (const std::weak_ptr<Watcher>& weak : watchers_) {
    if (const std::shared_ptr<Watcher> watcher = weak.lock()) watcher->Add(slots);
  }
}

std::vector<SavedArray> KeyDirectory::Saved() {
  std::vector<SavedArray> saved = {SavedHostArray(
      kKeysTensor, {reinterpret_cast<std::byte*>(index_.records()), DType::kInt64, slots(), 2},
      records_tracker_)};
  if (filter_) saved.push_back(filter_->Saved(kAdmissionTensor));
  return saved;
}

}  // namespace rowfleet
