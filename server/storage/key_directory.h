// KeyDirectory decides which keys of a keyed table have a slot, and which slot. It admits, evicts
// and expires keys, and knows nothing of their rows. The store (keyed_row_store.h) keeps those, and
// provides the memory.
//
// A write takes three steps. Find() changes nothing. Admit() gives slots to the new keys, and the
// store then writes the rows. Commit() evicts, and only then shows the new keys to readers.
//
// Threads: one writer at a time. The const methods and Saved() may be called at any time, unless
// they say otherwise.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/storage/admission_filter.h"
#include "server/storage/eviction_order.h"
#include "server/storage/key_usage.h"
#include "server/storage/keyed_row_store.h"
#include "server/storage/row_set.h"

namespace rowfleet {

class KeyDirectory {
 public:
  // The keys of one write.
  struct Write {
    std::span<const int64_t> keys;
    std::vector<LocalRow> slots = {};    // For each key. It is kNoSlot until the key is admitted.
    std::vector<int64_t> new_keys = {};  // Each once. Admit() leaves only those that it admits.
    std::vector<LocalRow> new_slots = {};
  };

  // `index` is new, and has room for `max_slots`. `capacity` is this partition's share.
  KeyDirectory(KeyIndex index, int64_t max_slots, const KeyedOptions& options,
               std::optional<int64_t> capacity);

  const KeyIndex& index() const { return index_; }
  int64_t slots() const { return slots_; }
  int64_t keys() const { return keys_; }
  KeyCounters counters() const;
  uint64_t bytes() const;

  // Gives nothing if a write kept it waiting, which cannot happen to the writer.
  std::optional<Write> Find(std::span<const int64_t> keys) const;

  // The index must have the memory for keys() and all the new ones.
  void Admit(Write& write, bool is_push);

  // This and Remove() return the slots that they have freed, whose rows the caller then zeroes.
  std::vector<LocalRow> Commit(const Write& write, int64_t unix_ms);

  // If a time is given, it removes only the keys that have expired by then.
  std::vector<LocalRow> Remove(std::span<const int64_t> keys, std::optional<int64_t> expired_by);
  std::vector<int64_t> FindExpired(RowRange range, int64_t unix_ms) const;

  // Replaces the records of `slots`, each of which is listed once. The index must have the memory
  // for keys() and all of these.
  void Install(std::span<const LocalRow> slots, std::span<const KeyRecord> records);

  // Gives saved records as they should be installed, and moves the tick past theirs.
  std::vector<KeyRecord> Revive(std::span<const KeyRecord> saved, int64_t rested_ms);

  void SetCounters(const KeyCounters& counters);
  AdmissionFilter* admission_filter() { return filter_ ? &*filter_ : nullptr; }

  std::shared_ptr<SlotChanges> Watch();

  // The records, and then the admission filter if there is one.
  std::vector<SavedArray> Saved();

 private:
  class Watcher;

  void AddSlots(int64_t total);
  void Insert(std::span<const LocalRow> slots, std::span<const KeyRecord> records);
  void Free(LocalRow slot);
  void Touch(std::span<const LocalRow> slots, uint64_t time);
  void EvictDownTo(int64_t keys, std::vector<LocalRow>& freed);
  void TellWatchers(std::span<const LocalRow> slots);

  KeyIndex index_;
  const std::optional<int64_t> capacity_;
  const int admit_after_;
  const KeyUsage usage_;
  WriteTracker records_tracker_;
  std::optional<AdmissionFilter> filter_;

  // These follow from the records.
  std::optional<EvictionOrder> order_;
  RowSet free_;
  int64_t lowest_free_ = 0;  // No free slot is below this.
  std::atomic<int64_t> keys_ = 0;

  std::atomic<int64_t> slots_ = 0;
  std::atomic<uint64_t> tick_ = 0;
  std::atomic<uint64_t> admissions_ = 0;
  std::atomic<uint64_t> evictions_ = 0;
  std::atomic<uint64_t> expirations_ = 0;

  std::vector<std::weak_ptr<Watcher>> watchers_;
};

}  // namespace rowfleet
