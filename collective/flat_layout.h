#pragma once

#include <limits>
#include <vector>

#include "collective/group_info.h"

namespace rowfleet::collective {

// Consecutive elements of one dtype, which travel in one message.
struct Chunk {
  size_t bytes() const { return elements * SizeOf(dtype); }

  int64_t begin;
  int64_t elements;
  DType dtype;
};

// A round's tensors as one long vector. Where each peer has a block, it is ordered by node, so that
// a node's blocks lie together.
class FlatLayout {
 public:
  // A tensor, or one peer's block of it.
  struct Extent {
    size_t bytes() const { return elements * SizeOf(dtype); }

    int64_t begin;
    int64_t elements;
    DType dtype;
    int tensor;
    PeerId peer;  // If there are blocks.
  };

  // `signature` has been checked.
  FlatLayout(const v1::Terms& signature, const GroupInfo& group);

  const std::vector<Extent>& extents() const { return extents_; }
  int64_t elements() const { return elements_; }
  size_t bytes() const { return bytes_; }

  // The index of the strand that has this element.
  size_t ExtentAt(int64_t element) const;

  // Into chunks that are at most `max_bytes` in any encoding, and enough of them to overlap.
  std::vector<Chunk> SplitIntoChunks(int64_t begin, int64_t end, size_t max_bytes) const;

 private:
  int64_t TargetChunkElements(int64_t part_elements, DType dtype) const;

  v1::Terms::Op op_;
  double least_bandwidth_ = std::numeric_limits<double>::infinity();  // Of those known, in Gbit/s.
  std::vector<Extent> extents_;
  int64_t elements_ = 0;
  size_t bytes_ = 0;
};

}  // namespace rowfleet::collective
