// AdmissionFilter counts the pushes of keys that have no row yet, in a fixed amount of memory.
//
// A key's hash chooses a bucket of 16 entries, and each entry is 22 more bits of a hash and a
// count. A full bucket forgets the key that it has seen least recently. So the filter needs no
// decay, and unlike a count-min sketch it does not come to admit everything as it fills: about 4
// keys in a million inherit another's count. Checkpoints store the buckets, so the hash can never
// change.
//
// Threads: one writer at a time. A snapshot may read it meanwhile.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "server/storage/row_store.h"
#include "server/storage/write_tracker.h"

namespace rowfleet {

class AdmissionFilter {
 public:
  static constexpr size_t kBytes = 16 << 20;

  // Counts one push of each key, and says of each whether it has now had `admit_after`. Such a key
  // is forgotten.
  std::vector<bool> Count(std::span<const int64_t> keys, uint32_t admit_after);

  // Adds the entries of another filter's bytes(), as far as the buckets have room.
  absl::Status Merge(std::span<const std::byte> other);

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(buckets_)); }
  SavedArray Saved(const std::string& tensor);

 private:
  // The most recently seen entry comes first, and the unused ones, which are 0, last.
  using Bucket = std::array<uint32_t, 16>;

  std::vector<Bucket> buckets_ = std::vector<Bucket>(kBytes / sizeof(Bucket));
  WriteTracker tracker_;
};

}  // namespace rowfleet
