// The inside of a Policy, for the loops that need its arithmetic inlined.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/random.h"
#include "rowfleet/policy.h"

namespace rowfleet {

struct Policy::Layout {
  // A map's local rows are kept as 16-bit ranks within blocks of this many ids.
  static constexpr int kBlockBits = 16;

  Place LocateInRanges(int64_t id) const {
    // The last start that is not above the id, found without a branch to mispredict.
    size_t low = 0;
    for (size_t count = partitions; count > 1;) {
      const size_t half = count / 2;
      low += starts[low + half] <= id ? half : 0;
      count -= half;
    }
    return {static_cast<int>(low), id - starts[low]};
  }

  Place LocateInterleaved(int64_t id) const {
    return {static_cast<int>(id % partitions), id / partitions};
  }

  Place LocateInMap(int64_t id) const {
    const int owner = owners[id];
    return {owner, rows_before_block[(id >> kBlockBits) * partitions + owner] + rank_in_block[id]};
  }

  // Checkpoints and stock clients depend on this formula, which tables.proto spells out.
  Place LocateHashed(int64_t id) const {
    return {static_cast<int>((RandomBits(id, 0) >> 32) * partitions >> 32), 0};
  }

  // Calls `visit` with a function from an id to its Place, so that a loop chooses the kind once.
  template <typename Visitor>
  decltype(auto) WithLocator(Visitor&& visit) const {
    if (kind == Kind::kRanges) return visit([this](int64_t id) { return LocateInRanges(id); });
    if (kind == Kind::kMap) return visit([this](int64_t id) { return LocateInMap(id); });
    if (kind == Kind::kHashed) return visit([this](int64_t id) { return LocateHashed(id); });
    return visit([this](int64_t id) { return LocateInterleaved(id); });
  }

  std::string name;
  Kind kind = Kind::kRanges;
  int partitions = 0;
  std::vector<int64_t> starts;  // [partitions + 1]: running totals of the partitions' rows.
  uint64_t fingerprint = 0;

  // Used only by Kind::kMap.
  std::vector<uint16_t> owners;            // [rows]
  std::vector<uint16_t> rank_in_block;     // [rows]
  std::vector<int64_t> rows_before_block;  // [blocks, partitions]
};

}  // namespace rowfleet
