#include "kernels/key_index.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <new>
#include <thread>

#include "kernels/racy_reads.h"
#include "kernels/random.h"

namespace rowfleet {
namespace {

constexpr int kBucketEntries = 12;
constexpr size_t kBucketBytes = 64;
constexpr size_t kPieceBuckets = 256;
constexpr size_t kHeaderBytes = 4096;
constexpr auto kRelaxed = std::memory_order_relaxed;

// All pieces are split while the load of those not yet split goes from the first of these to the
// second. A full piece would be 12 standard deviations above that, so there is none.
constexpr int64_t kKeysAtFirstSplit = kPieceBuckets * kBucketEntries * 65 / 100;
constexpr int64_t kKeysAtLastSplit = kPieceBuckets * kBucketEntries * 80 / 100;

// As in gather.cc, but a reader may have to wait for the split of a piece.
constexpr int kSpinningTries = 16;
constexpr int kTries = 256;

uint64_t PiecesFor(int64_t keys) {
  int64_t pieces = 1;
  while (keys > pieces * kKeysAtLastSplit) pieces *= 2;
  constexpr int64_t kKeysPerSplit = kKeysAtLastSplit - kKeysAtFirstSplit;
  const int64_t surplus = std::max<int64_t>(keys - pieces * kKeysAtFirstSplit, 0);
  return pieces + (surplus + kKeysPerSplit - 1) / kKeysPerSplit;
}

// Bit i is set if byte i of `word` is `byte`.
uint32_t MatchBytes(uint64_t word, uint8_t byte) {
  constexpr uint64_t kLow7 = 0x7f7f7f7f7f7f7f7fU;
  const uint64_t x = word ^ 0x0101010101010101U * byte;
  return (~(((x & kLow7) + kLow7) | x | kLow7) >> 7) * 0x0102040810204080U >> 56;
}

// Calls `attempt` until it gives true, or for a bounded time.
template <typename Attempt>
bool TryForAWhile(Attempt attempt) {
  for (int tries = 1; !attempt(); ++tries) {
    if (tries == kTries) return false;
    if (tries >= kSpinningTries) std::this_thread::yield();
  }
  return true;
}

}  // namespace

// Two releases may share the memory only if they agree on all of its layout, and on the hash.
struct KeyIndex::Header {
  static constexpr uint64_t kLayoutVersion = 1;

  uint64_t layout_version = kLayoutVersion;
  int64_t max_slots;
  uint64_t row_bytes;
  uint64_t seed;
  std::atomic<uint64_t> half_pieces = 2;  // Twice the pieces, and one more during a split.
  alignas(64) std::atomic<uint64_t> removals = 0;
};

struct KeyIndex::Bucket {
  // Bit i is set if entry i has this tag. An entry with tag 0 is empty.
  uint32_t Match(uint8_t tag) const {
    return MatchBytes(low_tags.load(std::memory_order_acquire), tag) |
           (MatchBytes(high_tags.load(std::memory_order_acquire), tag) & 0xf) << 8;
  }

  void SetTag(int entry, uint8_t tag) {
    const int shift = entry % 8 * 8;
    const auto set = [&](auto& tags) {
      tags.store((tags.load(kRelaxed) & ~(uint64_t{0xff} << shift)) | uint64_t{tag} << shift,
                 std::memory_order_release);
    };
    entry < 8 ? set(low_tags) : set(high_tags);
  }

  LocalRow SlotAt(int entry) const { return LocalRow{slots[entry].load(kRelaxed)}; }

  std::atomic<uint64_t> low_tags;
  std::atomic<uint32_t> high_tags;
  std::atomic<uint32_t> overflows;  // How many keys found this bucket full, and lie in later ones.
  std::array<std::atomic<uint32_t>, kBucketEntries> slots;
};

// Where the search for a key begins. It goes on through the next buckets, around the same piece.
struct KeyIndex::Home {
  Bucket& At(size_t step) const { return piece[(bucket + step) % kPieceBuckets]; }

  Bucket* piece;
  uint8_t bucket;
  uint8_t tag;
};

KeyIndex::Layout KeyIndex::Layout::For(int64_t max_slots, size_t row_bytes) {
  const auto aligned = [](size_t size) { return (size + (2 << 20) - 1) / (2 << 20) * (2 << 20); };
  const size_t records = aligned(BucketBytesFor(max_slots));
  const size_t rows = records + aligned(max_slots * sizeof(KeyRecord));
  return {records, rows, rows + aligned(max_slots * row_bytes)};
}

size_t KeyIndex::BucketBytesFor(int64_t keys) {
  static_assert(sizeof(Bucket) == kBucketBytes && sizeof(Header) <= kHeaderBytes);
  return kHeaderBytes + PiecesFor(keys) * kPieceBuckets * kBucketBytes;
}

KeyIndex::KeyIndex(std::byte* memory, const Layout& layout, RowVersions& versions)
    : header_(reinterpret_cast<Header*>(memory)),
      buckets_(reinterpret_cast<Bucket*>(memory + kHeaderBytes)),
      records_(reinterpret_cast<KeyRecord*>(memory + layout.records)),
      rows_(memory + layout.rows),
      versions_(&versions),
      seed_(header_->seed) {}

KeyIndex KeyIndex::Create(std::byte* memory, int64_t max_slots, size_t row_bytes,
                          RowVersions& versions) {
  new (memory) Header{.max_slots = max_slots, .row_bytes = row_bytes, .seed = RandomId()};
  return {memory, Layout::For(max_slots, row_bytes), versions};
}

std::optional<KeyIndex> KeyIndex::Open(std::span<std::byte> memory, size_t row_bytes,
                                       RowVersions& versions) {
  if (memory.size() < kHeaderBytes) return std::nullopt;
  const auto& header = *reinterpret_cast<const Header*>(memory.data());
  if (header.layout_version != Header::kLayoutVersion || header.row_bytes != row_bytes)
    return std::nullopt;
  const Layout layout = Layout::For(header.max_slots, row_bytes);
  if (layout.bytes != memory.size()) return std::nullopt;
  return KeyIndex(memory.data(), layout, versions);
}

inline uint64_t KeyIndex::HashOf(int64_t key) const { return RandomBits(key ^ seed_, 0); }

inline KeyIndex::Home KeyIndex::HomeOf(uint64_t hash, uint64_t pieces) const {
  const uint64_t half = std::bit_floor(pieces);
  uint64_t piece = hash & (2 * half - 1);
  piece -= piece >= pieces ? half : 0;
  return {buckets_ + piece * kPieceBuckets, static_cast<uint8_t>(hash >> 32),
          std::max<uint8_t>(hash >> 56, 1)};
}

// Calls `visit` with each slot that may be the key's, until it gives true. Gives whether it did.
template <typename Visitor>
inline bool KeyIndex::Probe(const Home& home, Visitor visit) const {
  for (size_t step = 0; step < kPieceBuckets; ++step) {
    const Bucket& bucket = home.At(step);
    for (uint32_t matches = bucket.Match(home.tag); matches != 0; matches &= matches - 1) {
      if (visit(bucket.SlotAt(std::countr_zero(matches)))) return true;
    }
    if (bucket.overflows.load(kRelaxed) == 0) break;
  }
  return false;
}

// Gives whether the key has a slot, or nothing if the writer is in the way for too long. The last
// call of `read` was made with the slot, while the slot was the key's and was not being written.
template <typename Reader>
std::optional<bool> KeyIndex::ReadKey(int64_t key, Reader read) const {
  const uint64_t hash = HashOf(key);
  bool found = false;
  const bool settled = TryForAWhile([&] {
    const uint64_t pieces = header_->half_pieces.load(std::memory_order_acquire) / 2;
    const Home home = HomeOf(hash, pieces);
    bool whole = true;
    found = Probe(home, [&](LocalRow slot) {
      const uint32_t version = versions_->BeginRead(slot);
      const KeyRecord record = records_[Raw(slot)];
      const bool matches = record.key == key && !record.is_free();
      if (matches) read(slot);
      whole = versions_->EndRead(slot, version);
      return matches || !whole;
    });
    if (found) return whole;
    // Piece p is split by making piece p + 2^n, with the lowest n for which that is a new one.
    const uint64_t piece = (home.piece - buckets_) / kPieceBuckets;
    const uint64_t half = std::bit_floor(pieces);
    const uint64_t sibling = piece + (piece < half && piece + half >= pieces ? half : 2 * half);
    std::atomic_thread_fence(std::memory_order_acquire);
    return header_->half_pieces.load(kRelaxed) <= 2 * sibling;
  });
  return settled ? std::optional(found) : std::nullopt;
}

// A key's bucket, and then its record and its row, each miss the cache. So three keys are worked on
// at a time, some way apart: one is hashed, one has its slot guessed, and one is read.
template <typename Prefetcher, typename Reader, typename OnMissing>
bool KeyIndex::ReadKeys(std::span<const int64_t> keys, std::span<const Position> positions,
                        Prefetcher prefetch, Reader read, OnMissing on_missing) const {
  const RacyReads racy;
  constexpr size_t kGap = kPrefetchDistance;
  const size_t count = positions.empty() ? keys.size() : positions.size();
  const auto position = [&](size_t i) -> Position { return positions.empty() ? i : positions[i]; };
  const uint64_t pieces = header_->half_pieces.load(std::memory_order_acquire) / 2;
  std::array<Home, kGap> homes;
  std::array<LocalRow, kGap> guesses;
  for (size_t i = 0; i < count + 2 * kGap; ++i) {
    if (i >= 2 * kGap) {
      const Position at = position(i - 2 * kGap);
      const LocalRow slot = guesses[i % kGap];
      bool done = false;
      if (slot != kNoSlot) {
        const uint32_t version = versions_->BeginRead(slot);
        const KeyRecord record = records_[Raw(slot)];
        if (record.key == keys[at] && !record.is_free()) {
          read(at, slot);
          done = versions_->EndRead(slot, version);
        }
      }
      if (!done) {
        const std::optional<bool> found = ReadKey(keys[at], [&](LocalRow its) { read(at, its); });
        if (!found) return false;
        if (!*found) on_missing(at);
      }
    }
    if (i >= kGap && i < count + kGap) {
      guesses[i % kGap] = kNoSlot;
      Probe(homes[i % kGap], [&](LocalRow slot) {
        guesses[i % kGap] = slot;
        __builtin_prefetch(&records_[Raw(slot)], 0, 2);
        prefetch(slot);
        return true;
      });
    }
    if (i < count) {
      homes[i % kGap] = HomeOf(HashOf(keys[position(i)]), pieces);
      __builtin_prefetch(&homes[i % kGap].At(0), 0, 2);
    }
  }
  return true;
}

bool KeyIndex::Gather(const std::byte* source, size_t row_bytes, std::span<const int64_t> keys,
                      std::span<const Position> positions, std::byte* out,
                      std::vector<Position>& missing) const {
  return ReadKeys(
      keys, positions,
      [=](LocalRow slot) { PrefetchRow(source + Raw(slot) * row_bytes, row_bytes); },
      [=](Position at, LocalRow slot) {
        std::copy_n(source + Raw(slot) * row_bytes, row_bytes, out + at * row_bytes);
      },
      [&](Position at) { missing.push_back(at); });
}

bool KeyIndex::Contains(std::span<const int64_t> keys, std::span<const Position> positions,
                        std::byte* found) const {
  return ReadKeys(
      keys, positions, [](LocalRow /*slot*/) {},
      [=](Position at, LocalRow /*slot*/) { found[at] = std::byte{1}; },
      [=](Position at) { found[at] = std::byte{0}; });
}

bool KeyIndex::Find(std::span<const int64_t> keys, std::span<LocalRow> slots) const {
  return ReadKeys(
      keys, {}, [](LocalRow /*slot*/) {}, [=](Position at, LocalRow slot) { slots[at] = slot; },
      [=](Position at) { slots[at] = kNoSlot; });
}

bool KeyIndex::CopySlots(const std::byte* source, size_t row_bytes, int64_t first, int64_t count,
                         std::byte* out, std::vector<int64_t>& keys) const {
  const RacyReads racy;
  keys.reserve(keys.size() + count);
  for (int64_t slot = first; slot < first + count; ++slot) {
    KeyRecord record;
    const bool whole = TryForAWhile([&] {
      const uint32_t version = versions_->BeginRead(LocalRow{slot});
      record = records_[slot];
      if (!record.is_free()) std::copy_n(source + slot * row_bytes, row_bytes, out);
      return versions_->EndRead(LocalRow{slot}, version);
    });
    if (!whole) return false;
    if (record.is_free()) continue;
    keys.push_back(record.key);
    out += row_bytes;
  }
  return true;
}

uint64_t KeyIndex::removals() const { return header_->removals.load(); }

void KeyIndex::Link(const Home& home, LocalRow slot) {
  for (size_t step = 0;; ++step) {
    Bucket& bucket = home.At(step);
    if (const uint32_t empty = bucket.Match(0); empty != 0) {
      const int entry = std::countr_zero(empty);
      bucket.slots[entry].store(Raw(slot), kRelaxed);
      return bucket.SetTag(entry, home.tag);
    }
    bucket.overflows.store(bucket.overflows.load(kRelaxed) + 1, kRelaxed);
  }
}

void KeyIndex::Reserve(int64_t keys) {
  const uint64_t wanted = PiecesFor(keys);
  while (header_->half_pieces.load(kRelaxed) / 2 < wanted) SplitPiece();
}

void KeyIndex::SplitPiece() {
  const uint64_t pieces = header_->half_pieces.load(kRelaxed) / 2;
  const std::span<Bucket> piece(buckets_ + (pieces - std::bit_floor(pieces)) * kPieceBuckets,
                                kPieceBuckets);
  std::vector<LocalRow> slots;
  slots.reserve(kPieceBuckets * kBucketEntries);
  for (const Bucket& bucket : piece) {
    for (uint32_t used = ~bucket.Match(0) & 0xfff; used != 0; used &= used - 1)
      slots.push_back(bucket.SlotAt(std::countr_zero(used)));
  }
  std::vector<uint64_t> hashes(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + kPrefetchDistance < slots.size())
      __builtin_prefetch(&records_[Raw(slots[i + kPrefetchDistance])], 0, 2);
    hashes[i] = HashOf(records_[Raw(slots[i])].key);
  }

  header_->half_pieces.store(2 * pieces + 1, kRelaxed);
  std::atomic_thread_fence(std::memory_order_release);
  for (Bucket& bucket : piece) {
    bucket.low_tags.store(0, kRelaxed);
    bucket.high_tags.store(0, kRelaxed);
    bucket.overflows.store(0, kRelaxed);
  }
  for (size_t i = 0; i < slots.size(); ++i) Link(HomeOf(hashes[i], pieces + 1), slots[i]);
  header_->half_pieces.store(2 * pieces + 2, std::memory_order_release);
}

void KeyIndex::Insert(std::span<const LocalRow> slots, std::span<const KeyRecord> records) {
  const uint64_t pieces = header_->half_pieces.load(kRelaxed) / 2;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + kPrefetchDistance < slots.size())
      __builtin_prefetch(&HomeOf(HashOf(records[i + kPrefetchDistance].key), pieces).At(0), 1, 2);
    // The record comes last: a reader that has seen it in a scan must also find it by its key.
    Link(HomeOf(HashOf(records[i].key), pieces), slots[i]);
    versions_->BeginWrite(slots[i]);
    records_[Raw(slots[i])] = records[i];
    versions_->EndWrite(slots[i]);
  }
}

void KeyIndex::Remove(LocalRow slot) {
  const Home home =
      HomeOf(HashOf(records_[Raw(slot)].key), header_->half_pieces.load(kRelaxed) / 2);
  versions_->BeginWrite(slot);
  records_[Raw(slot)] = {};
  versions_->EndWrite(slot);
  header_->removals.store(header_->removals.load(kRelaxed) + 1, std::memory_order_release);
  for (size_t step = 0;; ++step) {
    Bucket& bucket = home.At(step);
    for (uint32_t matches = bucket.Match(home.tag); matches != 0; matches &= matches - 1) {
      const int entry = std::countr_zero(matches);
      if (bucket.SlotAt(entry) == slot) return bucket.SetTag(entry, 0);
    }
    bucket.overflows.store(bucket.overflows.load(kRelaxed) - 1, kRelaxed);
  }
}

// One store of a word that stays above 0, so readers need no counter to tell them of it.
void KeyIndex::SetUsage(LocalRow slot, uint64_t usage) {
  std::atomic_ref(records_[Raw(slot)].usage).store(usage, kRelaxed);
}

}  // namespace rowfleet
