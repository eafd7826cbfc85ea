// The RowStore of a keyed table, which has a row for each key that has been admitted.
//
// A key's rows lie at one slot of every array, and a KeyRecord for each slot says whose they are. A
// new key takes the lowest free slot, and the arrays grow when none is free. A free slot is all
// zeros. The index from keys to slots (kernels/key_index.h) shares a segment with the records and
// the values, so that clients on this host find and gather rows for themselves.
//
// Threads: as for RowStore. The methods here say whether they may be called at any time.
//
// Invariants: what a write admits, which slots it takes and whom it evicts follow from the records,
// the admission filter and the counters alone. Those are replicated, so all copies decide alike
// with nothing more in the log than the primary's time. Whether there is memory for a write is the
// one thing that copies could not agree on. The primary decides that before it logs the write, with
// MakeRoomFor(), and Apply() takes what it needs without asking.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/key_index.h"
#include "rowfleet/policy.h"
#include "rowfleet/table_spec.h"
#include "server/storage/row_store.h"

namespace rowfleet {

// The names in a checkpoint of a keyed store's own arrays. The first is int64 [slots, 2]: the
// KeyRecords. The second is int32 [buckets, 16], and is there only with admit_after.
inline constexpr const char* kKeysTensor = "keys";
inline constexpr const char* kAdmissionTensor = "admission";

// Totals since the table was created or restored.
struct KeyCounters {
  uint64_t tick = 0;  // Rises with each write, and so orders the keys by recency.
  uint64_t admissions = 0;
  uint64_t evictions = 0;
  uint64_t expirations = 0;
};

// The slots that have been written since they were last taken, each once. Writers must be kept out
// while it is used.
class SlotChanges {
 public:
  virtual ~SlotChanges() = default;
  virtual std::vector<LocalRow> Take() = 0;
};

class KeyedRowStore : public RowStore {
 public:
  KeyedRowStore* keyed() final { return this; }

  // These five may be called at any time.

  virtual int64_t key_count() const = 0;
  virtual KeyCounters counters() const = 0;

  // Sets a byte of `found` for each key. ABORTED is as for Gather().
  virtual absl::Status Contains(std::span<const int64_t> keys, std::byte* found) const = 0;

  // Takes the memory for those of `keys` that are new, or gives RESOURCE_EXHAUSTED. Keep the claim
  // until the write has been applied.
  virtual absl::StatusOr<RoomClaim> MakeRoomFor(std::span<const int64_t> keys) = 0;

  // The keys in `range` that seem to have outlived the ttl. Erase() checks them again.
  virtual std::vector<int64_t> FindExpired(RowRange range, int64_t unix_ms) const = 0;

  // If a time is given, it removes only the keys that have expired by then.
  virtual absl::Status Erase(std::span<const int64_t> keys, std::optional<int64_t> expired_by) = 0;

  // For a restore, on a store that no client can see yet. Adds keys that it does not have, in slots
  // of their own after all the others. `rows` has, for each of arrays(), a row for each record. The
  // records are not free, and are made `rested_ms` younger. It fails if there is no room.
  virtual absl::Status Append(std::span<const KeyRecord> records,
                              std::span<const std::byte* const> rows, int64_t rested_ms) = 0;

  // For a restore too. Adds the counts of a saved admission filter, as far as they fit.
  virtual absl::Status MergeAdmissionFilter(std::span<const std::byte> saved) = 0;

  // The rest are for state transfer. A joining copy cannot apply a write before it has every key.
  // So it skips them all, and its primary sends again the slots that they have changed.

  virtual std::shared_ptr<SlotChanges> WatchSlots() = 0;

  // Writes are skipped from the first of these until the second.
  virtual void BeginTransfer() = 0;
  virtual absl::Status EndTransfer(const KeyCounters& counters,
                                   std::span<const std::byte> admission_filter) = 0;

  // How many slots a transfer has yet to bring. It is above 0 until the transfer has ended, and may
  // be called at any time.
  virtual int64_t missing_slots() const = 0;

  // Replaces all that `slots` hold, and grows to have them. `rows` has rows only for the records
  // that are not free. The primary has `total_slots` by now.
  virtual absl::Status InstallSlots(std::span<const LocalRow> slots,
                                    std::span<const KeyRecord> records,
                                    std::span<const std::byte* const> rows,
                                    int64_t total_slots) = 0;

  // Empty without admit_after.
  virtual std::span<const std::byte> admission_filter() const = 0;
};

// The store starts empty. `arrays` has the table's own values first, with an empty name. `device`
// must outlive the store.
absl::StatusOr<std::shared_ptr<RowStore>> MakeKeyedRowStore(TableId table, const TableSpec& spec,
                                                            const Policy& policy, Device& device,
                                                            std::span<const StateSpec> arrays,
                                                            const AllocationContext& context);

}  // namespace rowfleet
