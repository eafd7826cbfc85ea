// KeyIndex finds the slot of a key in a keyed table. It is a view of shared memory that also holds
// the table's rows, which a server writes, and which the clients on its host read too.
//
// Each slot has a KeyRecord with its key. The index proper is a hash table of slot numbers, in
// buckets of one cache line, with a byte of the hash beside each number. The buckets form pieces of
// 16 KiB, and the table grows by splitting one piece at a time, in order (linear hashing). So it
// never pauses for long, and never frees or moves memory under a reader.
//
// Threads: one writer at a time, and any number of readers, which take no lock.
//
// Invariants: a record changes its key only inside its slot's sequence counter (RowVersions), where
// a reader checks it. A reader that finds nothing checks that no piece was split meanwhile. The
// hash is seeded at random, so the buckets differ between copies, and nothing may depend on them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "kernels/rows.h"

namespace rowfleet {

// Checkpoints store these as they are.
struct KeyRecord {
  bool is_free() const { return usage == 0; }

  int64_t key = 0;
  uint64_t usage = 0;  // For eviction and expiry; see server/storage/key_usage.h.
};

// Stands for the slot of a key that has none.
inline constexpr LocalRow kNoSlot{-1};

class KeyIndex {
 public:
  static constexpr int64_t kMaxSlots = (int64_t{1} << 32) - 1;

  // Where the parts lie in the memory. Each but the buckets starts at a multiple of 2 MiB.
  struct Layout {
    static Layout For(int64_t max_slots, size_t row_bytes);

    size_t records;
    size_t rows;
    size_t bytes;
  };

  // How much of the start of the memory is in use with this many keys.
  static size_t BucketBytesFor(int64_t keys);

  // `memory` is all zeros, has the size of the Layout, and takes no RAM until it is touched.
  static KeyIndex Create(std::byte* memory, int64_t max_slots, size_t row_bytes,
                         RowVersions& versions);

  // A view for reading only. Gives nothing if the memory is not what Create() would have made.
  static std::optional<KeyIndex> Open(std::span<std::byte> memory, size_t row_bytes,
                                      RowVersions& versions);

  KeyRecord* records() const { return records_; }
  std::byte* rows() const { return rows_; }
  RowVersions& versions() const { return *versions_; }

  // These are for readers. Each gives false if the writer kept it waiting for too long.

  // Copies the row of keys[at] to row `at` of `out`, for each `at` of `positions`, or for all keys
  // if there are no positions. Adds to `missing` each `at` whose key has no row. `source` has a row
  // for each slot, of `row_bytes`, which may be 0.
  [[nodiscard]] bool Gather(const std::byte* source, size_t row_bytes,
                            std::span<const int64_t> keys, std::span<const Position> positions,
                            std::byte* out, std::vector<Position>& missing) const;

  // The same, but it sets byte `at` of `found` to whether the key has a row.
  [[nodiscard]] bool Contains(std::span<const int64_t> keys, std::span<const Position> positions,
                              std::byte* found) const;

  // Copies the rows of those of the `count` slots from `first` that are not free to `out`, with no
  // gaps, and adds their keys to `keys`.
  [[nodiscard]] bool CopySlots(const std::byte* source, size_t row_bytes, int64_t first,
                               int64_t count, std::byte* out, std::vector<int64_t>& keys) const;

  // Gives each key's slot or kNoSlot. Unless the caller is the writer, a slot is the key's only for
  // as long as removals() stays as it was before this call.
  [[nodiscard]] bool Find(std::span<const int64_t> keys, std::span<LocalRow> slots) const;
  uint64_t removals() const;

  // The rest are for the writer.

  // Splits pieces until `keys` keys fit. The first BucketBytesFor() bytes must have RAM.
  void Reserve(int64_t keys);

  // Gives each slot, which is free, its record. Readers see the key and its rows from then on.
  void Insert(std::span<const LocalRow> slots, std::span<const KeyRecord> records);

  // Frees a slot that has a key.
  void Remove(LocalRow slot);

  void SetUsage(LocalRow slot, uint64_t usage);

 private:
  struct Header;
  struct Bucket;
  struct Home;

  KeyIndex(std::byte* memory, const Layout& layout, RowVersions& versions);

  uint64_t HashOf(int64_t key) const;
  Home HomeOf(uint64_t hash, uint64_t pieces) const;
  void Link(const Home& home, LocalRow slot);
  void SplitPiece();

  template <typename Visitor>
  bool Probe(const Home& home, Visitor visit) const;
  template <typename Reader>
  std::optional<bool> ReadKey(int64_t key, Reader read) const;
  template <typename Prefetcher, typename Reader, typename OnMissing>
  bool ReadKeys(std::span<const int64_t> keys, std::span<const Position> positions,
                Prefetcher prefetch, Reader read, OnMissing on_missing) const;

  Header* header_;
  Bucket* buckets_;
  KeyRecord* records_;
  std::byte* rows_;
  RowVersions* versions_;
  uint64_t seed_;
};

}  // namespace rowfleet
